"""What a plain call of sparse PCA says about a status, worked out from the call and its result."""

import numpy as np

from jaxreg._core.reporting import Advice
from jaxreg._core.results import Status
from jaxreg._data.moments import Data, data_shape
from jaxreg._kernels.forms import Kernel
from jaxreg._l1.problem import default_max_iter
from jaxreg._pca.api import why_invalid
from jaxreg._sparse_pca.fit import Judged, Request, SparsePCAFit
from jaxreg._sparse_pca.low_rank_search import MAX_PROBES

NO_NOISE_LEFT = (
    "the factor kernel needs variance left over after the components, so n_components must be "
    "below the rank of the centred data"
)

TIED = (
    "two of the leading eigenvalues, or the last and the next, are too close for float32 to tell "
    "their directions apart"
)

_DOUBTS = {
    "tied": TIED,
    "collinear": "variables with non-zero loadings are so nearly collinear that rounding can move "
    "loadings among them; try a larger ridge, or drop near copies",
    "saddle": "the components may rest on a saddle, where rounding alone holds them; try a larger "
    "lam",
    "slow": "lam is so small beside the variances that rounding hides the way to the stationary "
    "point; try a larger lam",
}

# Few variables of very wide data can be active at once, so their paths are short. Room is always
# made for a path over this many.
_LONG_PATH = 1000
# An error within this many rounding units cannot be lowered by more work.
_ROUNDING_ULPS = 100

_KERNEL_FAULTS: Advice = {
    Status.INVALID_INPUT: "the kernel must be finite, symmetric and positive semidefinite, and be "
    "built from valid input",
    Status.NO_SOLUTION: "the kernel has no solution; jaxreg.kernels says why when called directly",
    Status.NOT_CONVERGED: "the kernel did not converge; jaxreg.kernels says why when called "
    "directly",
}


def knot_limit(data: Data) -> int:
    """The default `max_iter` of a B-step: enough for a whole path."""
    n, p = data_shape(data)
    return default_max_iter(min(p, max(2 * n, _LONG_PATH)))


def no_noise_left(standardize: bool) -> str:
    """Why data of an acceptable shape have no factor kernel."""
    hint = "" if standardize else ". If the variances differ hugely, try standardize=True"
    return f"{NO_NOISE_LEFT}, counting only the variance that rounding does not hide{hint}"


def advice_for(
    data: Data,
    request: Request,
    *,
    is_stationary: bool = False,
    has_factor_kernel: bool = False,
    kernel: Kernel | None = None,
) -> Advice:
    """The messages for one call. `is_stationary` marks `spca` at a given λ."""

    def explain(judged: Judged) -> str:
        status = Status(int(judged.fit.info.status))
        if kernel is not None and int(kernel.info.status) == status:
            return str(_KERNEL_FAULTS[status])
        if status is Status.INVALID_INPUT:
            return why_invalid(data, request.standardize)
        if status is Status.NO_SOLUTION:
            return no_noise_left(request.standardize)
        if status is Status.EMPTY_COMPONENT:
            return _why_empty(request)
        if _tol_is_too_small(judged.fit, request):
            return "tol is below what rounding allows; raise tol"
        if is_stationary:
            return _why_not_stationary(judged, request)
        return _why_b_step_fell_short(judged.fit, data, request, has_factor_kernel)

    return dict.fromkeys(Status, explain)


def _why_empty(request: Request) -> str:
    if request.max_nonzero is not None and not np.all(request.max_nonzero):
        return "a component is all zero, as its max_nonzero is 0"
    name = "criterion" if request.lam is None else "lam"
    if not np.any(getattr(request, name)):
        return "a component is all zero, as no variance is left for it; lower n_components"
    return f"a component is all zero; lower {name} or n_components"


def _tol_is_too_small(fit: SparsePCAFit, request: Request) -> bool:
    return float(request.tol) < float(fit.info.error) <= _ROUNDING_ULPS * np.finfo(fit.B.dtype).eps


def _why_not_stationary(judged: Judged, request: Request) -> str:
    if int(judged.fit.info.n_iter) >= (max_iter := int(request.max_iter)):
        return f"the targets were still moving after {max_iter} rounds; raise max_iter or lam"
    for doubt, message in _DOUBTS.items():
        if getattr(judged.doubts, doubt, False):
            return message
    rescale = "" if request.standardize else ", or standardize=True"
    return f"rounding kept the alternation short of tol; try a larger lam, ridge or tol{rescale}"


def _why_b_step_fell_short(
    fit: SparsePCAFit, data: Data, request: Request, has_factor_kernel: bool
) -> str:
    error, tol, max_iter = float(fit.info.error), float(request.tol), int(request.max_iter)
    rescale = "" if request.standardize else ", or standardize=True"
    if max_iter < min(knot_limit(data), MAX_PROBES if has_factor_kernel else np.inf):
        return f"a B-step was not finished within max_iter={max_iter}; raise max_iter"
    if error <= tol and has_factor_kernel:
        return TIED
    if error <= tol:
        return (
            "the charge for one non-zero is lost in the rounding of the loss, which hides the best "
            f"knot; try a larger criterion{rescale}"
        )
    return f"rounding kept a B-step short of tol; try a larger tol, fewer components{rescale}"
