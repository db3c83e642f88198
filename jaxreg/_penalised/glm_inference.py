"""Standard errors, tests and intervals for a GLM that has no penalty."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.accuracy import GAP_PER_ERROR, default_tol
from jaxreg._core.arguments import require_affordable, require_shape
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed, finite_or_zero
from jaxreg._core.reporting import checked, warn
from jaxreg._core.results import Info, Status, is_concrete, is_plain, make_info, result, static
from jaxreg._data.labels import reads_labels, warn_if_columns_differ, with_names
from jaxreg._data.sparse import is_sparse
from jaxreg._families.built_in import FAMILIES
from jaxreg._inference.cov_type import LAGS_RULE, CovType, as_cov_type, require_two_clusters
from jaxreg._inference.estimates import Estimates, warn_of_weak_errors
from jaxreg._inference.sampling import Sampling
from jaxreg._penalised.arguments import as_call
from jaxreg._penalised.glm_errors import sampling_at
from jaxreg._penalised.model import Model
from jaxreg._penalised.results import GLMFit

if TYPE_CHECKING:
    import pandas as pd

# With fewer observations than this for each column, logistic estimates are visibly too large.
_OBSERVATIONS_PER_COLUMN = 10
# The same weights have the same sum to well within this, in whatever order they are added.
_SAME_SUM = 1e-3

_ADVICE = {
    Status.INVALID_INPUT: (
        "the fit does not maximise the likelihood of these data. Pass the X, y, weights and offset "
        "that it was fitted to, and fit without bounds or excluded columns"
    ),
    Status.NO_SOLUTION: "the fit has no solution, as when some columns separate the classes",
    Status.NOT_CONVERGED: "the fit did not converge, so its errors are in doubt too",
    Status.RANK_DEFICIENT: (
        "the columns are dependent, so the errors are NaN where a parameter is not estimable"
    ),
}


@result
class GLMInference(Estimates):
    """The errors of a maximum-likelihood fit, with tests by name, a frame and a summary.

    Attributes:
        params: The intercept, if one was fitted, then the slopes; shape (q,).
        coef: The slopes alone.
        cov: The covariance of `params`, shape (q, q); NaN where `stderr` is.
        stderr: The standard errors of `params`; NaN where they are not estimable, or where a robust
            error would be only rounding.
        estimable: Which of `params` the data determine. A constant column counts as dropped.
        deviance: That of the fit.
        df_resid: The number of rows of positive weight, less the rank.
        family: Static. The family's name.
        cov_type: Static. The kind of covariance, which all tests and intervals use.
        info: The status. Its `error` is the size of a Newton step from the fit.
    """

    params: Array
    coef: Array
    cov: Array
    stderr: Array
    estimable: Array
    deviance: Array
    df_resid: Array
    family: str = static()
    cov_type: str = static()
    info: Info
    _sampling: Sampling

    def to_frame(
        self, names: Sequence[str] | None = None, *, level: float = 0.95, exponentiate: bool = False
    ) -> "pd.DataFrame":
        """A pandas frame with a row for each parameter, the intercept first.

        Its columns are estimate, stderr, t, p, and the confidence limits lower and upper.

        Args:
            names: One for each column of X; by default those that the fit remembers.
            level: The probability that the limits cover.
            exponentiate: Whether the estimates and limits are ratios, such as odds or hazard
                ratios. The errors and tests stay on the scale of the logarithm.
        """
        frame, ratios = super().to_frame(names, level=level), ["estimate", "lower", "upper"]
        if exponentiate:
            with np.errstate(over="ignore"):
                frame[ratios] = np.exp(frame[ratios])
        return frame

    def _describe_fit(self) -> list[str]:
        deviance, df = float(self.deviance), int(self.df_resid)
        return [f"Family {self.family}, deviance {deviance:.6g} on {df} degrees of freedom"]


@reads_labels
def glm_inference(
    fit: GLMFit,
    X: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    cov_type: str = "classical",
    clusters: Any = None,
    lags: ArrayLike | None = None,
) -> GLMInference:
    """Wald tests and intervals for a `glm` fit with no penalty and no bounds.

    The tests are z tests, or t tests on G − 1 degrees of freedom with G clusters. The Gaussian
    family gives what `ols` does. After a lasso, use `lasso_test`.

    For the Cox family, "HC0" is the robust error of Lin and Wei (1989) and of R's `coxph`, and
    "cluster" is that of `coxph` with the small-sample factor of `ols`.

    Args:
        fit: One fit from `glm` at λ = 0: binomial, Poisson, Cox, or Gaussian with one response.
        X: The predictors that it was fitted to, shape (n, p), and dense.
        y: Its response.
        weights: Its weights. They are precision weights, such as numbers of trials, as in R's `glm`
            and statsmodels' `var_weights`. Sampling weights need a robust `cov_type`.
        offset: Its offset.
        cov_type: Static. As in `ols`: "classical", which trusts the family's variance; "HC0" to
            "HC3", which do not, as for overdispersed counts; "cluster"; or "HAC".
        clusters: Each row's cluster, shape (n,), or (n, 2) to cluster two ways, as in `ols`.
        lags: The longest lag of "HAC", a whole number from 0. Rows must be in the order of time.

    Returns:
        A `GLMInference`. Its status is `INVALID_INPUT` if the fit is penalised, or is not the
        maximum for these data.

    Examples:
        >>> import jaxreg
        >>> X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [30, 10, 20, 20]
        >>> fit = jaxreg.glm(X, y, family="binomial", weights=counts)
        >>> odds = jaxreg.glm_inference(fit, X, y, weights=counts).to_frame(exponentiate=True)
        >>> print(odds.loc["x0", ["estimate", "lower", "upper"]].to_numpy().round(2))
        [3.   1.16 7.73]
    """
    _require_suitable(fit, X, offset)
    options: dict[str, Any] = {"family": fit.family, "intercept": fit._has_intercept}
    model = as_call("glm_inference", X, y, weights=weights, offset=offset, **options).model
    require_shape("X", model.X, (None, len(fit.coef)))
    if model.has_response_axis:
        raise ValueError("glm_inference takes one response; use jax.vmap for several")
    require_affordable("the covariance", (len(fit.coef),) * 2, "use lasso_test")
    warn_if_columns_differ(fit, X)
    kind = as_cov_type(cov_type, clusters, lags, weights=model.weights, n_rows=len(model.y))

    def compute() -> GLMInference:
        require_two_clusters("glm_inference", kind, model)
        padded = model.padded(fit, kind)
        return _infer(fit, padded, kind.padded(len(padded.y)))

    rules = {**model.rules, **LAGS_RULE}
    found = checked("glm_inference", compute, _ADVICE, rules, **model.arrays, lags=kind.lags)
    warn_of_weak_errors("glm_inference", found)
    _warn_of_few_observations(found, model)
    return with_names(found, fit.names)


def _require_suitable(fit: Any, X: Any, offset: Any) -> None:
    after_lasso = "For tests after the lasso, use lasso_test"
    if not isinstance(fit, GLMFit):
        raise TypeError(f"fit must come from glm, not be a {type(fit).__name__}. {after_lasso}")
    if np.ndim(fit.lam):
        raise TypeError("fit is a path or a batch; pick one with fits[i], or use jax.vmap")
    if fit.family not in FAMILIES or fit._has_response_axis:
        raise ValueError(
            "glm_inference has no errors for several responses or classes, or for a user's loss; "
            "use bootstrap"
        )
    if is_plain(fit) and float(fit.lam) > 0:
        raise ValueError(
            f"glm_inference: the fit has lam={float(fit.lam):g}, and the bias of a penalty makes "
            f"Wald intervals miss; fit with lam=0. {after_lasso}"
        )
    if fit._has_offset and offset is None:
        raise ValueError("glm_inference: the model was fitted with an offset; pass the same one")
    if is_sparse(X):
        raise TypeError("X is sparse, and the errors need a dense matrix; pass X.toarray()")


@core
def _infer(fit: GLMFit, model: Model, cov_type: CovType) -> GLMInference:
    coef, intercept, deviance = (
        finite_or_zero(x).astype(model.y.dtype) for x in (fit.coef, fit.intercept, fit.deviance)
    )
    sampling, df, distance = sampling_at(model, coef, intercept, cov_type)
    is_solved = fit.info.status != Status.NO_SOLUTION.value
    info = make_info(
        error=distance,
        valid=model.is_valid()
        & cov_type.is_valid(model.row_weights)
        & (~is_solved | _is_the_maximum(fit, model, distance)),
        solvable=is_solved,
        converged=fit.info.status != Status.NOT_CONVERGED.value,
        full_rank=sampling.kept.sum(dtype=jnp.int32) == len(coef) + model.fits_intercept,
    )
    values = {
        "params": jnp.concatenate([intercept[None], coef]) if model.fits_intercept else coef,
        "coef": coef,
        **sampling.parameter_errors()._asdict(),
        "deviance": deviance,
        "df_resid": df,
    }
    values, spoiled = blank_if_failed(info, (values, sampling.essentials()), (fit, model))
    return GLMInference(
        **values,
        family=fit.family,
        cov_type=cov_type.name,
        info=info,
        _sampling=replace(sampling, **spoiled),
    )


def _is_the_maximum(fit: GLMFit, model: Model, distance: Array) -> Array:
    """Whether the fit is as near this likelihood's maximum as it claims to be to its own."""
    tol = max(default_tol(fit.coef), default_tol(model.y))
    # The objective's gap is about the square of the distance. A failed fit's error is NaN.
    is_near = distance**2 <= jnp.maximum(GAP_PER_ERROR * fit.info.error.astype(distance.dtype), tol)
    if fit._total_weight is not None:  # A saturated model is the maximum under any weights.
        ratio = fit._total_weight.astype(distance.dtype) / model.row_weights.sum()
        is_near &= jnp.abs(ratio - 1) <= _SAME_SUM
    return is_near & (fit.lam == 0)


def _warn_of_few_observations(found: GLMInference, model: Model) -> None:
    if found.family != "binomial" or not is_concrete(found):
        return
    n_trials = 0 if model.weights is None else np.asarray(model.weights).sum()
    n, p = max(int(found.n_obs), n_trials), found._sampling.count_slopes()
    if p * _OBSERVATIONS_PER_COLUMN > n:
        warn(
            f"glm_inference: {p} columns are more than a tenth of the {n:g} observations. Logistic "
            "estimates are then too large, and their intervals cover less often than they should",
            UserWarning,
        )
