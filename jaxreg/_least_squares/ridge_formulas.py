"""Ridge coefficients and their error estimates, from the SVD and from the normal equations.

Source of the leave-one-out and generalised errors: Golub, Heath and Wahba (1979).
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import cholesky, cholesky_solve, solve
from jaxreg._core.factorisations import svd as thin_svd
from jaxreg._core.linalg import identity_outside, nonzero_or_one, root_mean_square, safe_sqrt
from jaxreg._core.results import result
from jaxreg._core.sums import row_product, total
from jaxreg._least_squares.row_space import following_row_space
from jaxreg._least_squares.svd_derivative import DesignWithSVD, evaluate


@result
class RidgeValues:
    """Coefficients in the design's units, with the fields of `RidgeFit` of the same names."""

    coef: Array
    df: Array
    loo: Array
    gcv: Array


def ridge_values(data: DesignWithSVD, lam: Array) -> RidgeValues:
    """Solve at one λ, differentiably."""
    n, p = data.design.X.shape
    return evaluate(
        _from_svd, _from_dual_equations if n <= p else _from_primal_equations, data, lam
    )


def singular_values(data: DesignWithSVD) -> Array:
    """The singular values of √W X, differentiably."""
    unused = jnp.zeros((), jnp.int32)
    return evaluate(lambda data, _: data.svd.d, _moving_singular_values, data, unused)


def _from_svd(data: DesignWithSVD, lam: Array) -> RidgeValues:
    design, svd = data.design, data.svd
    U, y = svd.U, data.root_weighted_y
    unit = nonzero_or_one(lax.stop_gradient(jnp.maximum(svd.d[0], jnp.sqrt(lam))))
    # The barrier stops the compiler from dividing once by unit², which can leave the float's range.
    d, lam = svd.d / unit, lax.optimization_barrier(lam / unit) / unit
    inverse = jnp.where(svd.kept, 1 / jnp.where(svd.kept, d**2 + lam, 1), 0)
    projection = row_product(y, U)

    # The residual, and the complement 1 − leverage, are each a least-squares part plus λ times a
    # rate that comes from the shrinkage.
    squares = U * U
    residual, complement = y - U @ projection, 1 - squares.sum(axis=1)
    if data.intercept:
        complement -= design.share
    residual_rate, complement_rate = U @ (inverse * projection), squares @ inverse

    # Where least squares interpolates, the first part is only rounding, and λ cancels.
    saturated = svd.rank == svd.max_rank
    noise = 8 * svd.accuracy
    size = root_mean_square(y, jnp.ones_like(y))
    interpolated = saturated | ((complement <= noise) & (jnp.abs(residual) <= noise * size))
    spare = (svd.max_rank - svd.rank).astype(d.dtype)

    def mean_squared_ratio(cancels: Array, divisor: Array, divisor_rate: Array) -> Array:
        top = jnp.where(cancels, residual_rate, residual + lam * residual_rate)
        bottom = jnp.where(cancels, divisor_rate, divisor + lam * divisor_rate)
        ratio = jnp.where(design.weights > 0, top / jnp.where(design.weights > 0, bottom, 1), 0)
        return total(ratio * ratio) / design.weights.sum()

    n_rows = (design.weights > 0).sum(dtype=d.dtype)
    return RidgeValues(
        coef=svd.V @ (d * inverse * projection) / unit,
        df=(d**2 * inverse).sum(),
        loo=mean_squared_ratio(interpolated, complement, complement_rate),
        gcv=mean_squared_ratio(saturated, spare / n_rows, inverse.sum() / n_rows),
    )


def _from_primal_equations(data: DesignWithSVD, lam: Array) -> RidgeValues:
    """Solve (XᵀWX + λI)β = XᵀWy in the fixed basis V, where the matrix is diagonal."""
    design, svd = data.design, data.svd
    y, weights = design.y, design.weights
    row_space = jnp.where(svd.kept[None], svd.V, 0)
    turning = following_row_space(row_space, design.X, weights, ~svd.kept.all())
    basis = jnp.where(svd.kept[None], turning, svd.V)
    scores = design.X @ basis
    gram = row_product(scores, weights[:, None] * scores)
    solved = svd.kept | (lam > 0)
    root = cholesky(identity_outside(solved, gram + lam * (basis.T @ basis)))
    inverse = cholesky_solve(root, jnp.diag(solved.astype(y.dtype)))

    coordinates = inverse @ row_product(weights * y, scores)
    residual = y - scores @ coordinates
    leverage = weights * ((scores @ inverse) * scores).sum(axis=1)
    if data.intercept:
        leverage += design.share
    df = (inverse * gram).sum()
    n_rows = (weights > 0).sum(dtype=y.dtype)
    return RidgeValues(
        coef=basis @ coordinates,
        df=df,
        loo=total(design.share * (residual / (1 - leverage)) ** 2),
        gcv=total(design.share * (residual * n_rows / (svd.max_rank.astype(y.dtype) - df)) ** 2),
    )


def _from_dual_equations(data: DesignWithSVD, lam: Array) -> RidgeValues:
    """Solve (WXXᵀ + λI)α = Wy for β = Xᵀα. With G its inverse, I − hat matrix = λGᵀ."""
    design, svd = data.design, data.svd
    X, y, weights = design.X, design.y, design.weights
    counts = weights > 0
    # At λ = 0 a row of weight zero would make the system singular; any diagonal entry serves.
    diagonal = jnp.where(counts | (lam > 0), lam, 1)
    kernel = weights[:, None] * (X @ X.T)
    system, centring = kernel + jnp.diag(diagonal), jnp.eye(len(y), dtype=y.dtype)
    if data.intercept:
        # Centring leaves the weights as a null vector, which is lifted here and projected out.
        averaging = jnp.broadcast_to(design.share[:, None], system.shape)
        system += nonzero_or_one(svd.d[0]) ** 2 * averaging
        centring -= averaging
    singular = (lam == 0) & (svd.rank < svd.max_rank)
    inverse = solve(system * jnp.where(singular, jnp.nan, jnp.ones_like(lam)), centring)

    residual_rate, complement_rate = y @ inverse, jnp.diagonal(inverse)
    spare_rate = (complement_rate - jnp.where(counts, 0, 1 / jnp.where(counts, 1, diagonal))).sum()
    return RidgeValues(
        coef=(weights * residual_rate) @ X,
        df=(inverse * kernel.T).sum(),
        loo=design.share @ (residual_rate / complement_rate) ** 2,
        gcv=design.share @ (residual_rate * counts.sum(dtype=y.dtype) / spare_rate) ** 2,
    )


def _moving_singular_values(data: DesignWithSVD, _: Array) -> Array:
    design, svd = data.design, data.svd
    _, values, _ = thin_svd(safe_sqrt(design.weights)[:, None] * design.X)
    # The root of a zero weight has no slope, so such rows enter through their scores.
    entering = jnp.where(design.weights > 0, 0, design.weights) @ (design.X @ svd.V) ** 2
    return safe_sqrt(jnp.where(svd.kept, values**2 + entering, 0))
