"""Solve with G + diag(shift) for a wide X, when the shift is zero or tiny on some variables.

Woodbury's identity divides by the shift. So the n active variables of least shift, F, are solved
for directly, and the identity eliminates only the rest, R. With Z = √share · X and the shifts D,

    M = I + Z_R D_R⁻¹ Z_Rᵀ,   and the Schur complement on F is   S = D_F + Z_Fᵀ M⁻¹ Z_F.

G has rank at most n, so if a shift in R is zero as well, the system is singular.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import cholesky, cholesky_solve, inverse_transpose, solve_lower
from jaxreg._core.results import result
from jaxreg._data.gram import Factorisation, Rows


@result
class RowsForUnevenRidge(Rows):
    """`Rows` whose factorisation needs no positive shift. The columns must be of unit size."""

    def factorise_on(self, active: Array, shift: Array, *, few: bool = False) -> Factorisation:
        """Factorise the active block of G + diag(shift), through two matrices of order n."""
        if few:
            return super().factorise_on(active, shift, few=True)
        n, Z = len(self.share), self.matrix * jnp.sqrt(self.share)[:, None]
        # top_k is fast only in float32.
        weakness = jnp.where(active, -jnp.log(shift), -jnp.inf).astype(jnp.float32)
        ids = lax.top_k(weakness, n)[1]
        is_direct, is_rest = active[ids], active.at[ids].set(False)
        inverse_shift = jnp.where(is_rest, 1 / shift, 0)

        root_of_M = cholesky(jnp.eye(n, dtype=Z.dtype) + (Z * inverse_shift[None]) @ Z.T)
        whitened = solve_lower(root_of_M, jnp.where(is_direct[None], Z[:, ids], 0))
        root_of_S = cholesky(whitened.T @ whitened + jnp.diag(jnp.where(is_direct, shift[ids], 1)))

        def solve(rhs: Array) -> Array:
            of_rest = solve_lower(root_of_M, Z @ (inverse_shift * rhs))
            direct = cholesky_solve(root_of_S, rhs[ids] - of_rest @ whitened)
            fitted = solve_lower(root_of_M, of_rest + whitened @ direct, transposed=True)
            return jnp.where(is_rest, inverse_shift * (rhs - fitted @ Z), rhs).at[ids].set(direct)

        def least_eigenvalue() -> Array:
            # The quadratic form is at least β_FᵀSβ_F, and also at least β_RᵀD_Rβ_R.
            diagonal = jnp.where(is_direct, 1 + shift[ids], 0)
            of_direct = (diagonal[:, None] * inverse_transpose(root_of_S) ** 2).sum()
            return 1 / (of_direct + 1 + inverse_shift.max())

        return Factorisation(solve, least_eigenvalue)
