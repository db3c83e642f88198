"""Standard errors and tests for loadings, in closed form, under a model of factors plus noise.

Each variable is regressed on the scores of the sparse fit, which undoes the fit's shrinkage. With
S the covariance, V the loadings, C = VᵀSV and ψ the variances that the scores leave:

    A = (S − diag ψ)VC⁻¹          taking off ψ removes each variable's own part of the scores
    qₘⱼ = ψₘ(C⁻¹)ⱼⱼ/n             the variance of aₘⱼ
    cⱼ² = ‖aⱼ‖² − Σₘ qₘⱼ          the squared length of aⱼ without its noise, at least (aⱼᵀvⱼ)²

The estimate is aₘⱼ/cⱼ. Its variance is qₘⱼ/cⱼ², plus a term for the rotation of the components
into each other (Anderson, 1963).
"""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import require_shape
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import finite_or_zero, nan_where
from jaxreg._core.linalg import nonzero_or_one, safe_sqrt
from jaxreg._core.reporting import require_valid
from jaxreg._core.results import has_failed
from jaxreg._core.validity import all_valid
from jaxreg._data.labels import column_names, warn_if_columns_differ, with_names
from jaxreg._data.moments import PaddedRows, centred_rows, padded, row_count
from jaxreg._inference.tails import t_tails
from jaxreg._inference.wald import TTest
from jaxreg._pca.api import PCAFit
from jaxreg._short_lists.capping import as_table, rows_and_mask
from jaxreg._short_lists.explained import orthogonalise

# A variable that is a whole component leaves no residual, but is not known without error.
_LEAST_NOISE_FRACTION = 1e-6


def loading_test(fit: PCAFit, X: ArrayLike) -> TTest:
    """A debiased estimate, standard error and p-value for every loading, zero or not.

    The tests are approximate and one at a time, on n − k − 1 degrees of freedom. They assume
    independent rows, and factors plus independent noise. They mean nothing for a component that
    `component_test` does not detect. For heavy tails, fit and test on `cap_rows(X, cap=1)`.

    Args:
        fit: One result of PCA or of any sparse PCA. Use `jax.vmap` for a batch.
        X: The rows that the fit saw, shape (n, p).

    Returns:
        A `TTest` whose fields have shape (p, k); `interval()` gives confidence limits. A component
        that is empty, or that repeats earlier ones, has estimates of 0 and NaN for the rest.

    Examples:
        >>> import jaxreg, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(50, 5)) + rng.normal(size=(50, 1)) * [3, 3, 3, 0, 0]
        >>> print(jaxreg.loading_test(jaxreg.pca(X, 1), X).p_value.T < 0.001)
        [[ True  True  True False False]]
    """
    if not isinstance(fit, PCAFit):
        raise TypeError(f"fit must be a result of PCA or sparse PCA, not {type(fit).__name__}")
    if fit.loadings.ndim != 2:
        raise ValueError("loading_test takes one fit; use jax.vmap for a batch of fits")
    warn_if_columns_differ(fit, X)
    rows, (p, k) = as_table("loading_test", X), fit.loadings.shape
    require_shape("X", rows, (None, p))
    if len(rows) < k + 2:
        raise ValueError(
            f"loading_test needs at least {k + 2} rows for {k} components, to have a degree of "
            f"freedom left for the noise; X has {len(rows)}"
        )
    require_valid("loading_test", X=rows)
    tests = _loading_test(padded(rows, fit), fit.loadings, fit.scale, fit.info.status)
    return with_names(tests, fit.names or column_names(X))


@core
def _loading_test(
    table: Array | PaddedRows, loadings: Array, scale: Array | None, status: Array
) -> TTest:
    X = finite_or_zero(centred_rows(table)[0]).astype(loadings.dtype)
    X = X if scale is None else X / scale[None]
    # Nothing below depends on the data's unit, but its fourth powers could overflow.
    X = X / nonzero_or_one(jnp.abs(X).max())
    V, n = finite_or_zero(loadings.T), row_count(table, X.dtype)
    df = n - len(V) - 1
    estimate, variance, estimable = _debias(X, V, n, df)

    stderr = safe_sqrt(variance)
    statistic = estimate / nonzero_or_one(stderr)
    tests = {"stderr": stderr, "statistic": statistic, "p_value": t_tails(statistic, df)}
    fields: dict[str, Any] = {
        name: jnp.where(estimable[:, None], x, jnp.nan).T for name, x in tests.items()
    }
    failed = has_failed(status) | ~all_valid(X=rows_and_mask(table)[0])
    fields = nan_where(failed, {"estimate": estimate.T, **fields}, (table, loadings))
    return TTest(**fields, df_resid=df.astype(jnp.int32))


def _debias(X: Array, V: Array, n: Array, df: Array) -> tuple[Array, Array, Array]:
    """Estimates and their variances as rows, shape (k, p), and which components have any."""
    scores = V @ X.T
    basis = orthogonalise(scores)
    estimable = basis.squares > 0
    inverse_squares = jnp.where(estimable, 1 / nonzero_or_one(basis.squares), 0)[:, None]
    coordinates = inverse_squares * (basis.residuals @ X)
    residual_squares = ((X - basis.residuals.T @ coordinates) ** 2).sum(axis=0)
    noise = jnp.maximum(residual_squares, _LEAST_NOISE_FRACTION * (X * X).sum(axis=0)) / df

    inverse_cov = n * basis.weights.T @ (inverse_squares * basis.weights)
    slopes = basis.weights.T @ coordinates - inverse_cov @ (V * noise[None])
    slope_variance = jnp.diagonal(inverse_cov)[:, None] * noise[None] / n
    squared_length = jnp.maximum(
        (slopes * slopes - slope_variance).sum(axis=1), (slopes * V).sum(axis=1) ** 2
    )
    squared_length = nonzero_or_one(squared_length)[:, None]
    rotation = _rotation_variances(jnp.where(estimable, (scores * scores).sum(axis=1), 0), n)
    variance = slope_variance / squared_length + rotation @ (V * V)
    return slopes / jnp.sqrt(squared_length), variance, estimable


def _rotation_variances(d: Array, n: Array) -> Array:
    """The variance dⱼdₗ/(n(dⱼ − dₗ)²) of the angle between components, at most ½ near a tie."""
    ratio = jnp.minimum(d[:, None], d[None]) / nonzero_or_one(jnp.maximum(d[:, None], d[None]))
    variance = ratio / jnp.maximum(n * (1 - ratio) ** 2, 2 * ratio)
    return jnp.where(jnp.eye(len(d), dtype=bool), 0, variance)
