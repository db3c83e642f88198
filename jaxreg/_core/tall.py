"""Factor a tall matrix A as QR, where Q has orthonormal columns and R is square.

LAPACK needs all the rows on one device, and adds them one by one in float32. Here the rows meet
only in products. The Gram matrix alone would lose half the digits, so the columns are rotated by
its eigenvectors and scaled to length 1, until they are nearly orthogonal. Each rotation is as
accurate as a Householder reflection. R is not triangular, which an SVD of it does not need.

Source: Stathopoulos and Wu (2002), "A block orthogonalization procedure with constant
synchronization requirements".
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero, with_derivatives_of
from jaxreg._core.factorisations import eigh, qr_triangle
from jaxreg._core.linalg import epsilon, identity_outside, nonzero_or_one
from jaxreg._core.sums import nearest_power_of_two, row_product

# With fewer rows than this, or than this many for each column, LAPACK is as quick.
_LEAST_ROWS, _LEAST_ROWS_PER_COLUMN = 4096, 4
# A Gram matrix whose eigenvalues are within this ratio loses under a digit.
_NEARLY_ORTHOGONAL = 16
# Each rotation resolves half of the float's digits.
_MOST_ROTATIONS = 2


class Rotated(NamedTuple):
    """A = columns · back, and the eigenpairs of the Gram matrix of the columns over their norms."""

    columns: Array
    back: Array
    norms: Array
    values: Array
    vectors: Array
    n_rotations: Array

    @property
    def forward(self) -> Array:
        """The next rotation."""
        return self.vectors / nonzero_or_one(self.norms)[:, None]

    @property
    def next_back(self) -> Array:
        """What `back` becomes with it."""
        return self.vectors.T @ (self.norms[:, None] * self.back)

    @property
    def R(self) -> Array:
        """The square factor."""
        return jnp.sqrt(self.values)[:, None] * self.next_back

    def times_q(self, right: Array) -> Array:
        """Q times a matrix."""
        return self.columns @ (self.forward / jnp.sqrt(self.values)[None] @ right)


def is_tall(matrix: Array) -> bool:
    """Whether a matrix is factored here, and not by LAPACK."""
    return len(matrix) >= max(_LEAST_ROWS, _LEAST_ROWS_PER_COLUMN * matrix.shape[1])


def square_factor(matrix: Array) -> Array:
    """R with RᵀR = AᵀA and min(n, p) rows, for a finite A of any shape.

    Its derivative, which only a second derivative of PCA needs, is that of LAPACK's triangle.
    """
    if not is_tall(matrix):
        return qr_triangle(matrix)
    return with_derivatives_of(qr_triangle, lambda matrix: orthogonalised(matrix).R)(matrix)


def orthogonalised(matrix: Array) -> Rotated:
    """Rotate the columns of a matrix until they are nearly orthogonal. No derivative."""

    def needs_rotation(now: Rotated) -> Array:
        is_skew = _NEARLY_ORTHOGONAL * now.values[0] < now.values[-1]
        return is_skew & (now.n_rotations < _MOST_ROTATIONS)

    def rotate(now: Rotated) -> Rotated:
        return _measure(now.columns @ now.forward, now.next_back, now.n_rotations + 1)

    # In these units no square overflows. After the test for finite values, XLA keeps one copy.
    unit = nearest_power_of_two(jnp.abs(matrix).max(axis=0))
    first = _measure(finite_or_zero(matrix / unit[None]), jnp.diag(unit), jnp.zeros((), jnp.int32))
    return lax.while_loop(needs_rotation, rotate, first)


def _measure(columns: Array, back: Array, n_rotations: Array) -> Rotated:
    gram = row_product(columns, columns)
    norms = jnp.sqrt(jnp.diagonal(gram))
    divisor = nonzero_or_one(norms)
    values, vectors = eigh(identity_outside(norms > 0, gram / divisor[:, None] / divisor[None]))
    return Rotated(columns, back, norms, jnp.maximum(values, epsilon(values)), vectors, n_rotations)
