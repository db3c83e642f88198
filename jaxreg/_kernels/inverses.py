"""The compiled cores that turn a loading covariance Ĉ into a kernel on the scale (nĈ)⁻¹."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core.compiling import core, iterative_core
from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.factorisations import eigh
from jaxreg._core.linalg import epsilon
from jaxreg._core.results import Info, combine_infos, make_info
from jaxreg._core.validity import all_valid
from jaxreg._data.gram import Gram
from jaxreg._glasso.fit import GraphSettings, fit_graph
from jaxreg._kernels.forms import Factored, Kernel, make_kernel
from jaxreg._kernels.loading_cov import LoadingCov, from_scores

# An eigenvalue that rounding may have moved by more than this part of itself cannot be inverted.
_RESOLUTION = 1e-2


@core
def invert_spectrally(boot: LoadingCov, rtol: Array | None) -> Kernel:
    """The pseudo-inverse with cut-off `rtol`, or with `None` the inverse, which must exist."""
    values, vectors = jax.vmap(eigh)(finite_or_zero(boot._score_cov) * boot.n)
    width, p = boot._basis.shape
    relative = values / values[:, -1:]
    noise = 4 * epsilon(values)
    cut = 0 if rtol is None else rtol
    in_span = (jnp.arange(width, dtype=jnp.int32) >= width - boot._rank)[None]
    kept = in_span & (relative > cut)
    scaled = vectors * jnp.where(kept, 1 / jnp.where(kept, values, 1), 0)[:, None, :]
    perhaps_kept = in_span if rtol is None else in_span & (relative > cut - noise)
    error = noise / jnp.maximum(jnp.where(perhaps_kept, relative, 1).min(), noise)
    info = make_info(
        error=error,
        valid=all_valid(rtol=rtol),
        solvable=(values[:, -1] > 0).all() & (rtol is not None or boot._rank == p),
        converged=error <= _RESOLUTION,
    )
    return _derived(boot, Gram(matrix=from_scores(boot._basis, scaled @ vectors.mT)), info, rtol)


@core
def invert_diagonal(boot: LoadingCov) -> Kernel:
    """The reciprocals of the variances alone."""
    variance = boot.n * ((boot._score_cov @ boot._basis[None]) * boot._basis[None]).sum(axis=1)
    # A constant variable has no variance, and no loading for the weight to act on.
    floor = epsilon(variance) * variance.mean(axis=1, keepdims=True)
    form = Factored(diagonal=jnp.maximum(variance, floor), factors=variance[:, None][:, :0])
    info = make_info(error=jnp.zeros_like(floor[0, 0]), valid=True, solvable=(floor > 0).all())
    return _derived(boot, form, info, ())


@iterative_core(32)
def invert_sparsely(
    boot: LoadingCov, lam: Array, settings: GraphSettings, *, method: str
) -> Kernel:
    """The graphical lasso of Ĉ itself, over n."""
    covs = finite_or_zero(from_scores(boot._basis, boot._score_cov))
    fits = jax.vmap(lambda cov: fit_graph(cov, lam, settings, method=method, fallback=True))(covs)
    return _derived(boot, Gram(matrix=fits.precision / boot.n), fits.info, lam)


def _derived(boot: LoadingCov, form: Gram | Factored, info: Info, inputs: Any) -> Kernel:
    return make_kernel(form, combine_infos(info, boot.info), inputs)
