"""The components that explain the most variance with a given number of non-zero loadings."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.accuracy import DEFAULT_TOL
from jaxreg._core.arguments import as_stopping, as_traced_count, require_option
from jaxreg._core.compiling import iterative_core
from jaxreg._core.derivatives import blank_if_failed, not_differentiable
from jaxreg._core.linalg import nonzero_or_one, safe_sqrt
from jaxreg._core.reporting import Advice, checked
from jaxreg._core.results import Status, make_info, result
from jaxreg._core.tall import square_factor
from jaxreg._core.validity import NON_NEGATIVE, all_valid
from jaxreg._data.gram import Gram, Quadratic
from jaxreg._data.labels import reads_labels
from jaxreg._data.moments import (
    CoreData,
    Moments,
    as_data,
    data_arrays,
    data_dtype,
    in_range,
    padded,
)
from jaxreg._pca.api import PCAFit, as_component_count, as_standardize, why_invalid
from jaxreg._pca.components import Decomposition, decompose, fit_fields, orientation
from jaxreg._pca.eigen import spectrum_of_matrix
from jaxreg._short_lists.explained import MEASURES, orthogonalise
from jaxreg._short_lists.joint_ascent import ascend_on_supports, exchange_variables
from jaxreg._short_lists.support_search import choose_in_turn

_DEFAULT_MAX_ITER = 5000
_RULES = {"n_nonzero": NON_NEGATIVE}
_NO_DERIVATIVE = (
    "cardinality_pca searches over sets of variables, and has no derivative; "
    "spca at a given lam has one"
)


@result
class CardinalityFit(PCAFit):
    """A `PCAFit` whose loadings have exact zeros and need not be orthogonal.

    Whichever measure was maximised, `variance` is adjusted: each component gets only what the
    earlier ones left unexplained. `info.n_iter` counts the steps on the final supports.

    Attributes:
        n_nonzero: Each component's number of non-zeros. It is below the number asked for only if
            no other variable would add anything, as a constant one does not.
    """

    n_nonzero: Array


@reads_labels
def cardinality_pca(
    data: ArrayLike | Moments,
    n_components: int,
    n_nonzero: ArrayLike,
    *,
    measure: str = "adjusted",
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> CardinalityFit:
    """Seek the most explained variance, with at most mⱼ non-zero loadings in component j.

    The variables are found by a search from many starts, which uses no random numbers and forms no
    p × p array when p > n. OK certifies that the loadings are stationary on the chosen variables.
    It cannot certify that no other choice is better.

    Args:
        data: Observations in rows, shape (n, p), or their `Moments`.
        n_components: k, at most min(n, p) (static).
        n_nonzero: The count m, shape () or (k,). It is traced, so `jax.vmap` over it gives the
            curve of variance against sparsity. A count of p or more sets no limit.
        measure: What to maximise (static). "adjusted" is the variance of the scores once each is
            freed of the earlier ones; "span" is that of the rows projected on the loadings.
        standardize: Whether to give each variable variance 1 first (static).
        tol: Bound on the unit-free gradient on the chosen variables; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the gradient steps that are taken to reach `tol`; 5000.

    Returns:
        A `CardinalityFit`.

    Examples:
        >>> import jaxreg
        >>> cov = [[2.0, 1.5, 0.1], [1.5, 2.0, 0.1], [0.1, 0.1, 3.0]]
        >>> print(jaxreg.cardinality_pca(jaxreg.Moments(cov=cov, n=50), 1, 2).loadings.T.round(3))
        [[0.707 0.707 0.   ]]

    Source: Yuan and Zhang (2013); Zou, Hastie and Tibshirani (2006) for the adjusted variance.
    """
    data = as_data(data)
    k, standardize = as_component_count(data, n_components), as_standardize(standardize)
    require_option("measure", measure, MEASURES)
    counts = as_traced_count("n_nonzero", n_nonzero, (), (k,))
    dtype = data_dtype(data)
    tol, max_iter = as_stopping(
        tol, max_iter, dtype, default_tol=DEFAULT_TOL, default_max_iter=_DEFAULT_MAX_ITER
    )
    settings = (counts, tol, max_iter)

    def compute() -> CardinalityFit:
        table = padded(data, *settings)
        return _cardinality_pca(table, *settings, k=k, measure=measure, standardize=standardize)

    advice: Advice = {
        Status.INVALID_INPUT: lambda _: why_invalid(data, standardize),
        Status.NOT_CONVERGED: "after max_iter steps the loadings are not yet stationary on their "
        "variables; raise max_iter or tol, or lower n_components if the last explain very little",
        Status.EMPTY_COMPONENT: "a component is all zero, since its n_nonzero is 0 or the earlier "
        "components leave no variance to explain",
    }
    arrays = {**data_arrays(data), "n_nonzero": counts, "tol": tol, "max_iter": max_iter}
    return checked("cardinality_pca", compute, advice, _RULES, **arrays)


@iterative_core(8)
def _cardinality_pca(
    data: CoreData,
    n_nonzero: Array,
    tol: Array,
    max_iter: Array,
    *,
    k: int,
    measure: str,
    standardize: bool,
) -> CardinalityFit:
    data = not_differentiable(_NO_DERIVATIVE, data)
    parts = decompose(data, 1, standardize)
    valid = _is_valid(data, parts) & all_valid(
        _RULES, n_nonzero=n_nonzero, tol=tol, max_iter=max_iter
    )
    total = nonzero_or_one(parts.variances.sum())
    # Invalid input gets a root of zeros, on which every loop ends at once.
    root = jnp.where(valid, _root(parts.cov) / jnp.sqrt(total), 0)
    counts = jnp.broadcast_to(jnp.clip(n_nonzero, 0, root.shape[1]), (k,))

    V = choose_in_turn(root, counts, measure)
    if k > 1:
        V = exchange_variables(root, V, counts, measure)
    ascent = ascend_on_supports(root, V, measure, jnp.where(valid, tol, jnp.inf), max_iter)

    loadings = jnp.where(ascent.V == 0, 0, ascent.V * orientation(ascent.V))
    kept = (loadings != 0).sum(axis=1, dtype=jnp.int32)
    info = make_info(
        error=ascent.error,
        n_iter=ascent.n_steps,
        valid=valid,
        converged=ascent.error <= tol,
        nonempty=kept.all(),
    )
    variance = orthogonalise(loadings @ root.T).squares * total
    fields = {**fit_fields(parts, loadings, variance), "n_nonzero": kept}
    return CardinalityFit(**blank_if_failed(info, fields, data), info=info)


def _is_valid(data: CoreData, parts: Decomposition) -> Array:
    """Rows cannot give a negative eigenvalue. Not asking lets XLA drop their decomposition."""
    if isinstance(data, Moments):
        return parts.valid
    return all_valid(**data_arrays(data)) & in_range(parts.variances.sum(), parts.cov.matrix.any())


def _root(cov: Quadratic) -> Array:
    """R with RᵀR = S and at most min(n, p) rows. A constant variable's column is exactly zero."""
    if isinstance(cov, Gram):
        # The correlations are decomposed, so that small variables keep their accuracy.
        std = safe_sqrt(cov.diagonal())
        unit = nonzero_or_one(std)
        spectrum = spectrum_of_matrix(cov.matrix / unit[:, None] / unit[None], len(std))
        lengths = safe_sqrt(jnp.where(spectrum.resolved, spectrum.values, 0))
        return lengths[:, None] * spectrum.vectors.T * std[None]
    rows = cov.matrix * jnp.sqrt(cov.share)[:, None]
    return square_factor(rows) if rows.shape[0] > rows.shape[1] else rows
