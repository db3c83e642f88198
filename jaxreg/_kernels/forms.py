"""The kernel of GAS-PCA: one positive semidefinite matrix for each component."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxreg._core.arguments import as_parameter, require_affordable
from jaxreg._core.compiling import core, precise
from jaxreg._core.derivatives import nan_where
from jaxreg._core.factorisations import (
    solve,
)
from jaxreg._core.linalg import mirror
from jaxreg._core.results import Info, has_failed, make_info, result, static
from jaxreg._core.validity import all_valid
from jaxreg._data.gram import Gram, Rows
from jaxreg._pca.components import Decomposition

NO_DENSE_KERNEL = "use the default factor kernel, or kernels.diagonal, which form no p × p array"

_LEAST_NOISE_SHARE = 1e-3


@result
class Factored:
    """Ωⱼ = (diag(diagonalⱼ) + factorsⱼᵀ factorsⱼ)⁻¹, with shapes (k, p) and (k, r, p)."""

    diagonal: Array
    factors: Array


@result
class Kernel:
    """A kernel for `gas_pca`, built by a function of `jaxreg.kernels`.

    Attributes:
        info: Status and diagnostics, which pass on to the fit.
    """

    _form: Gram | Factored
    _criterion: str = static()
    info: Info

    @precise
    def dense(self) -> Array:
        """The matrices Ωⱼ, shape (..., k, p, p)."""
        form = self._form
        if isinstance(form, Gram):
            return form.matrix
        *batch, p = form.diagonal.shape
        require_affordable("the dense kernel", (*batch, p, p), "gas_pca takes the kernel as it is")
        reach = 1 / form.diagonal
        scaled = form.factors * reach[..., None, :]
        removed = scaled.mT @ jnp.vectorize(solve, signature="(r,r),(r,p)->(r,p)")(
            _capacitance(form), scaled
        )
        identity = jnp.broadcast_to(jnp.eye(p, dtype=reach.dtype), removed.shape)
        return mirror(identity * reach[..., None] - removed)


@precise
def quadratic_form(kernel: Kernel, columns: Array) -> Array:
    """dⱼᵀΩⱼdⱼ for each column dⱼ of a (p, k) array."""
    form, rows = kernel._form, columns.T
    if isinstance(form, Gram):
        return jnp.einsum("ki,kij,kj->k", rows, form.matrix, rows)
    pull = jnp.einsum("krp,kp->kr", form.factors, rows / form.diagonal)
    z = jax.vmap(solve)(_capacitance(form), pull)
    rest = rows - jnp.einsum("kr,krp->kp", z, form.factors)
    return (rest**2 / form.diagonal).sum(axis=1) + (z**2).sum(axis=1)


def as_kernel(kernel: Any, p: int, k: int, dtype: DTypeLike) -> Kernel:
    """Check a kernel's shape, or make one from a (p, p) or (k, p, p) array."""
    if not isinstance(kernel, Kernel):
        return _from_array(as_parameter("kernel", kernel, dtype, (p, p), (k, p, p)), k=k)
    form = kernel._form
    shape = form.matrix.shape[:-1] if isinstance(form, Gram) else form.diagonal.shape
    if shape != (k, p):
        raise ValueError(
            f"kernel must be built for (n_components, p) = {(k, p)}, not {shape}; "
            "use jax.vmap for a batch of kernels"
        )
    return jax.tree.map(
        lambda x: x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x, kernel
    )


def make_kernel(form: Gram | Factored, info: Info, inputs: Any, criterion: str = "bic") -> Kernel:
    """Wrap a form, with NaN values if `info` says that it failed."""
    form = nan_where(has_failed(info.status), form, inputs)
    return Kernel(_form=form, _criterion=criterion, info=info)


def factor_kernel(parts: Decomposition) -> Kernel:
    """Anderson's covariance of each eigenvector among the leading k, and independent noise beyond.

    Each 1/gap² is capped where the gap is within sampling error, so that ties stay finite.
    """
    k, p = parts.vectors.shape
    solvable = parts.rank > k
    # Only ratios of variances matter; a failed kernel gets harmless stand-ins.
    unit = jnp.where(solvable, parts.values[0], 1)
    values = jnp.where(solvable, parts.values / unit, 1)
    noise = jnp.where(solvable, _residual_variances(parts) / unit, 1)
    mean_noise = noise.sum() / (p - k)

    def inverse_gap_squared(a: Array, b: Array) -> Array:
        return 1 / jnp.maximum((a - b) ** 2, 2 * a * b / parts.n)

    diagonal = (values * inverse_gap_squared(values, mean_noise))[:, None] * noise[None]
    diagonal = jnp.maximum(diagonal, _LEAST_NOISE_SHARE * diagonal.mean(axis=1, keepdims=True))
    own, other = values[:, None], values[None]
    spread = jnp.sqrt(own * other * inverse_gap_squared(own, other))
    factors = jnp.where(jnp.eye(k, dtype=bool), 0, spread)[:, :, None] * parts.vectors[None]
    info = make_info(error=jnp.zeros_like(unit), valid=parts.valid, solvable=solvable)
    return make_kernel(Factored(diagonal=diagonal, factors=factors), info, parts.cov, "ebic")


def _residual_variances(parts: Decomposition) -> Array:
    """What the leading components leave of each variable's variance."""
    if isinstance(parts.cov, Rows):
        X = parts.cov.matrix
        return parts.cov.share @ (X - (X @ parts.vectors.T) @ parts.vectors) ** 2
    return jnp.maximum(parts.variances - parts.values @ parts.vectors**2, 0)


def _capacitance(form: Factored) -> Array:
    inner = (form.factors / form.diagonal[..., None, :]) @ form.factors.mT
    return inner + jnp.broadcast_to(jnp.eye(inner.shape[-1], dtype=inner.dtype), inner.shape)


@core
def _from_array(matrix: Array, *, k: int) -> Kernel:
    stack = jnp.broadcast_to(matrix, (k, *matrix.shape[-2:]))
    form = Gram(matrix=(stack + stack.mT) / 2)
    convex = jax.vmap(Gram.is_semidefinite)(lax.stop_gradient(form)).all()
    info = make_info(error=jnp.zeros((), matrix.dtype), valid=all_valid(kernel=matrix) & convex)
    return make_kernel(form, info, matrix)
