"""Kernels for `gas_pca`: estimates of (n·Cov(vⱼ))⁻¹ for each principal direction vⱼ.

A kernel is a value, so one bootstrap serves them all and ρ can be vmapped:

    >>> import jax, jaxreg, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(30, 4)) * [5, 1, 1, 1]
    >>> boot = jaxreg.kernels.bootstrap(jax.random.key(0), X, 1, n_replicates=200)
    >>> print(jaxreg.gas_pca(X, 1, kernel=jaxreg.kernels.diagonal(boot)).loadings.T.round(1))
    [[1. 0. 0. 0.]]
"""

import functools
from collections.abc import Sequence

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import (
    as_parameter,
    as_static_count,
    require_key,
    require_option,
    require_room,
)
from jaxreg._core.compiling import core
from jaxreg._core.reporting import Advice, checked
from jaxreg._core.results import Status, is_concrete
from jaxreg._data.moments import CoreData, Moments, as_data, data_arrays, data_shape, padded
from jaxreg._glasso.api import as_graph_settings, require_room_for_graphs
from jaxreg._kernels.factor import factor_kernel
from jaxreg._kernels.forms import Kernel
from jaxreg._kernels.inverses import invert_diagonal, invert_sparsely, invert_spectrally
from jaxreg._kernels.loading_cov import (
    LoadingCov,
    bootstrap_loadings,
    bootstrap_loadings_at_once,
    require_dense_fits,
    score_width,
)
from jaxreg._pca.api import as_standardize, why_invalid
from jaxreg._pca.components import decompose
from jaxreg._resampling.running import as_plan
from jaxreg._sparse_pca.advice import TIED, no_noise_left
from jaxreg._sparse_pca.api import require_factor_kernel

__all__ = ["bootstrap", "diagonal", "factor", "glasso", "inverse", "pinv", "quic"]

# About the square root of float64's rounding unit.
_PINV_RTOL = 1.5e-8
_NO_SPREAD = "a principal direction is the same in every replicate, so its covariance is zero"


def factor(data: ArrayLike | Moments, n_components: int, *, standardize: bool = False) -> Kernel:
    """The default kernel, in closed form: exact among the leading directions, diagonal beyond.

    Args:
        data: Observations in rows, shape (n, p), or their `Moments`.
        n_components: k, below the rank of the centred data (static).
        standardize: Whether the kernel is for a fit with `standardize=True` (static).

    Returns:
        A `Kernel` held in O(pk²) numbers.
    """
    data = as_data(data)
    require_factor_kernel(data, n_components)
    standardize = as_standardize(standardize)
    advice: Advice = {
        Status.INVALID_INPUT: lambda _: why_invalid(data, standardize),
        Status.NO_SOLUTION: no_noise_left(standardize),
        Status.NOT_CONVERGED: TIED,
    }
    return checked(
        "kernels.factor",
        lambda: _factor(padded(data), k=int(n_components), standardize=standardize),
        advice,
        **data_arrays(data),
    )


def bootstrap(
    key: Array,
    data: ArrayLike | Moments,
    n_components: int,
    *,
    n_replicates: int = 2000,
    resample: str = "parametric",
    standardize: bool = False,
    batch_size: int | None = None,
    devices: Sequence[jax.Device] | None = None,
    progress: bool = False,
) -> LoadingCov:
    """The covariance of each principal direction over replicates, aligned in sign with it.

    Args:
        key: A random key.
        data: Observations in rows, shape (n, p), or their `Moments`.
        n_components: k (static).
        n_replicates: How many replicates (static).
        resample: "parametric" draws from N(0, S); "rows" redraws the rows, so needs them (static).
        standardize: Whether the kernels are for a fit with `standardize=True` (static). The data
            are scaled once, and replicates are drawn from the scaled data.
        batch_size: How many replicates run at once; see `jaxreg.replicate`.
        devices: Devices to share the replicates among.
        progress: Whether a plain call shows a progress bar, as in `jaxreg.replicate`.

    Returns:
        A `LoadingCov`, from which the other kernels are built.
    """
    data = as_data(data)
    require_key(key)
    require_option("resample", resample, ("parametric", "rows"))
    if resample == "rows" and isinstance(data, Moments):
        raise ValueError('resample="rows" needs the rows themselves, not their Moments')
    width = score_width(data)
    k = as_static_count("n_components", n_components, most=min(width, data_shape(data)[0] - 1))
    n_replicates = as_static_count("n_replicates", n_replicates, least=2)
    # Each component has its draws and their covariance, and a copy of both.
    n_entries = 2 * k * width * (n_replicates + width)
    require_room("kernels.bootstrap", n_entries, "lower n_components or n_replicates")
    run = functools.partial(
        bootstrap_loadings if progress else bootstrap_loadings_at_once,
        key,
        data,
        k=k,
        n_replicates=n_replicates,
        resample=resample,
        standardize=as_standardize(standardize),
        plan=as_plan(batch_size, None if devices is None else tuple(devices), progress),
    )
    advice: Advice = {
        Status.INVALID_INPUT: lambda _: why_invalid(data, standardize),
        Status.NO_SOLUTION: "n_components is above the rank of the centred data; lower it",
    }
    return checked("kernels.bootstrap", run, advice, **data_arrays(data))


def inverse(boot: LoadingCov) -> Kernel:
    """Leng and Wang's kernel, (nĈⱼ)⁻¹. It needs more rows, and more replicates, than variables.

    Args:
        boot: The result of `kernels.bootstrap`.

    Returns:
        A `Kernel` of k dense matrices.
    """
    require_dense_fits(_one_bootstrap(boot))
    advice: Advice = {
        Status.NO_SOLUTION: "the loading covariance is singular, as it is when n ≤ p, "
        "n_replicates ≤ p, or a column is constant or depends on others; use kernels.factor, "
        "kernels.pinv or kernels.glasso",
        Status.NOT_CONVERGED: "rounding hides the smallest eigenvalues of the loading covariance; "
        "use kernels.factor, or give the variables similar variances",
    }
    return checked("kernels.inverse", lambda: invert_spectrally(boot, None), _advice(boot, advice))


def pinv(boot: LoadingCov, *, rtol: ArrayLike | None = None) -> Kernel:
    """The Moore–Penrose kernel, (nĈⱼ)⁺.

    Args:
        boot: The result of `kernels.bootstrap`.
        rtol: Eigenvalues below this fraction of the largest count as zero; 1.5e-8 by default.

    Returns:
        A `Kernel` of k dense matrices.
    """
    require_dense_fits(_one_bootstrap(boot))
    cut = as_parameter("rtol", _PINV_RTOL if rtol is None else rtol, boot._basis.dtype)
    advice: Advice = {
        Status.NO_SOLUTION: _NO_SPREAD,
        Status.NOT_CONVERGED: "rounding hides the smallest eigenvalues that rtol keeps; raise rtol",
    }
    return checked(
        "kernels.pinv", lambda: invert_spectrally(boot, cut), _advice(boot, advice), rtol=cut
    )


def diagonal(boot: LoadingCov) -> Kernel:
    """The kernel 1/diag(nĈⱼ), which ignores correlation and forms no p × p array.

    Args:
        boot: The result of `kernels.bootstrap`.

    Returns:
        A `Kernel` held in O(pk) numbers.
    """
    advice = _advice(_one_bootstrap(boot), {Status.NO_SOLUTION: _NO_SPREAD})
    return checked("kernels.diagonal", lambda: invert_diagonal(boot), advice)


def glasso(
    boot: LoadingCov,
    lam: ArrayLike,
    *,
    penalize_diagonal: bool = True,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> Kernel:
    """Torres's kernel, `jaxreg.glasso`(Ĉⱼ, lam)/n. `lam` is his ρ, and acts on Ĉⱼ itself.

    Args:
        boot: The result of `kernels.bootstrap`.
        lam: The penalty ρ, shape () or (p, p).
        penalize_diagonal: Whether ρ also acts on the diagonal (static).
        tol: Bound on each graphical lasso's optimality error; see `jaxreg.glasso`.
        max_iter: Bound on each graphical lasso's iterations.

    Returns:
        A `Kernel` of k dense matrices.
    """
    return _sparse_inverse("glasso", boot, lam, penalize_diagonal, tol, max_iter)


def quic(
    boot: LoadingCov,
    lam: ArrayLike,
    *,
    penalize_diagonal: bool = True,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> Kernel:
    """The same kernel as `kernels.glasso`, found by `jaxreg.quic`.

    Args:
        boot: The result of `kernels.bootstrap`.
        lam: The penalty ρ, shape () or (p, p).
        penalize_diagonal: Whether ρ also acts on the diagonal (static).
        tol: Bound on each graphical lasso's optimality error; see `jaxreg.glasso`.
        max_iter: Bound on each graphical lasso's iterations.

    Returns:
        A `Kernel` of k dense matrices.
    """
    return _sparse_inverse("quic", boot, lam, penalize_diagonal, tol, max_iter)


def _sparse_inverse(
    method: str,
    boot: LoadingCov,
    lam: ArrayLike,
    penalize_diagonal: bool,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
) -> Kernel:
    require_dense_fits(_one_bootstrap(boot))
    k, p = len(boot._score_cov), boot._basis.shape[1]
    require_room_for_graphs(f"kernels.{method}", p, 3 * k, "components")
    settings = as_graph_settings(penalize_diagonal, tol, max_iter, boot._basis.dtype)
    penalty = as_parameter("lam", lam, boot._basis.dtype, (), (p, p))
    return checked(
        f"kernels.{method}",
        lambda: invert_sparsely(boot, penalty, settings, method=method),
        _advice(boot, {Status.NO_SOLUTION: "the graphical lasso is unbounded here; raise lam"}),
        lam=penalty,
        tol=settings.tol,
        max_iter=settings.max_iter,
    )


def _advice(boot: LoadingCov, own: Advice) -> Advice:
    """A kernel's own advice, unless it inherits its failure from the bootstrap."""
    if is_concrete(boot) and int(boot.info.status) != Status.OK:
        failed = "the bootstrap failed; kernels.bootstrap says why when called directly"
        return {Status(int(boot.info.status)): failed}
    return own


def _one_bootstrap(boot: LoadingCov) -> LoadingCov:
    if not isinstance(boot, LoadingCov):
        raise TypeError(f"boot must come from kernels.bootstrap, not be {type(boot).__name__}")
    if boot._basis.ndim != 2:
        raise ValueError("boot is a batch; use jax.vmap to build a kernel from each member")
    return boot


@core
def _factor(data: CoreData, *, k: int, standardize: bool) -> Kernel:
    return factor_kernel(decompose(data, k, standardize))
