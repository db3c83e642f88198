"""How a kernel of GAS-PCA is held: for each component, a dense or a factored matrix."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxreg._core.arguments import as_parameter, require_affordable
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed
from jaxreg._core.factorisations import solve
from jaxreg._core.linalg import mirror
from jaxreg._core.platforms import precise
from jaxreg._core.results import Info, make_info, result, static
from jaxreg._core.validity import all_valid
from jaxreg._data.gram import Gram

NO_DENSE_KERNEL = "use the default factor kernel, or kernels.diagonal, which form no p × p array"


@result
class Factored:
    """Ωⱼ = (diag(diagonalⱼ) + factorsⱼᵀ factorsⱼ)⁻¹, of shapes (k, p) and (k, r, p); r may be 0."""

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

    def dense(self) -> Array:
        """The matrices Ωⱼ, shape (..., k, p, p)."""
        form = self._form
        if isinstance(form, Gram):
            return form.matrix
        *batch, p = form.diagonal.shape
        require_affordable("the dense kernel", (*batch, p, p), "gas_pca takes the kernel as it is")
        return _by_woodbury(form)


@precise
def quadratic_form(kernel: Kernel, columns: Array) -> Array:
    """dⱼᵀΩⱼdⱼ for each column dⱼ of a (p, k) array."""
    form, rows = kernel._form, columns.T
    if isinstance(form, Gram):
        return jnp.einsum("ki,kij,kj->k", rows, form.matrix, rows)
    projected = jnp.einsum("krp,kp->kr", form.factors, rows / form.diagonal)
    z = jax.vmap(solve)(_capacitance(form), projected)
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
    return Kernel(_form=blank_if_failed(info, form, inputs), _criterion=criterion, info=info)


@core
def _by_woodbury(form: Factored) -> Array:
    """Ω = D⁻¹ − D⁻¹Fᵀ(I + FD⁻¹Fᵀ)⁻¹FD⁻¹, for any leading axes."""
    inverse = 1 / form.diagonal
    scaled = form.factors * inverse[..., None, :]
    solve_each = jnp.vectorize(solve, signature="(r,r),(r,p)->(r,p)")
    removed = scaled.mT @ solve_each(_capacitance(form), scaled)
    identity = jnp.broadcast_to(jnp.eye(inverse.shape[-1], dtype=inverse.dtype), removed.shape)
    return mirror(identity * inverse[..., None] - removed)


def _capacitance(form: Factored) -> Array:
    """I + FD⁻¹Fᵀ, the small matrix that Woodbury's identity inverts."""
    inner = (form.factors / form.diagonal[..., None, :]) @ form.factors.mT
    return inner + jnp.broadcast_to(jnp.eye(inner.shape[-1], dtype=inner.dtype), inner.shape)


@core
def _from_array(matrix: Array, *, k: int) -> Kernel:
    stack = jnp.broadcast_to(matrix, (k, *matrix.shape[-2:]))
    form = Gram(matrix=(stack + stack.mT) / 2)
    convex = jax.vmap(Gram.is_semidefinite)(lax.stop_gradient(form)).all()
    info = make_info(error=jnp.zeros((), matrix.dtype), valid=all_valid(kernel=matrix) & convex)
    return make_kernel(form, info, matrix)
