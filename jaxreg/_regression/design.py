"""Check, centre and scale regression data, and carry coefficients back to their units."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.boundary import as_floats, as_parameter, require_option, require_shape
from jaxreg._core.compiling import precise
from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.linalg import centre, nonzero_or_one, root_mean_square
from jaxreg._core.results import Info, result, static
from jaxreg._core.validity import all_valid


@result
class LinearFit:
    """A fitted linear predictor.

    Attributes:
        coef: Slopes in the units of X, shape (p,).
        intercept: The constant term; 0 if none was fitted.
        info: Status and diagnostics.
    """

    coef: Array
    intercept: Array
    info: Info

    @precise
    def predict(self, X: ArrayLike) -> Array:
        """Predict at the rows of `X`, shape (m, p). A batch of fits gives (..., m)."""
        (rows,) = as_floats(X=X)
        require_shape("X", rows, (None, self.coef.shape[-1]))
        slopes = jnp.einsum("...p,mp->...m", self.coef, rows.astype(self.coef.dtype))
        return slopes + self.intercept[..., None]


@result
class Sample:
    """Regression data as given, with the options that say how to read them."""

    X: Array
    y: Array
    weights: Array | None
    intercept: bool = static()
    standardize: bool = static()

    @property
    def arrays(self) -> dict[str, Array | None]:
        """The arrays by argument name, for validation and error messages."""
        return {"X": self.X, "y": self.y, "weights": self.weights}


def as_sample(
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None,
    intercept: bool,
    standardize: bool = False,
) -> Sample:
    """Coerce a public call's data and check their shapes."""
    predictors, response = as_floats(X=X, y=y)
    require_shape("X", predictors, (None, None))
    rows = (len(predictors),)
    require_shape("y", response, rows)
    require_option("intercept", intercept, (True, False))
    require_option("standardize", standardize, (True, False))
    return Sample(
        X=predictors,
        y=response,
        weights=None if weights is None else as_parameter("weights", weights, response.dtype, rows),
        intercept=bool(intercept),
        standardize=bool(standardize),
    )


@result
class Design:
    """Centred data, finite whatever came in. Rows are not multiplied by √w, whose slope at 0 is ∞.

    Attributes:
        X: Predictors minus `x_mean`, over `scale`. A constant column is exactly zero.
        y: The response minus `y_mean`.
        weights: Row weights; ones if none were given.
        share: The weights over their sum.
        x_mean: Weighted column means, or zeros without an intercept.
        y_mean: The weighted mean response, or zero without an intercept.
        scale: Each column's root mean square after centring if standardising, otherwise ones.
        valid: Whether the data and weights were acceptable.
    """

    X: Array
    y: Array
    weights: Array
    share: Array
    x_mean: Array
    y_mean: Array
    scale: Array
    valid: Array

    def in_original_units(self, coef: Array) -> tuple[Array, Array]:
        """Slopes (..., p) and intercepts (...) for the data as they were given."""
        slopes = coef / jnp.broadcast_to(self.scale, coef.shape)
        return slopes, self.y_mean - slopes @ self.x_mean


def make_design(sample: Sample) -> Design:
    """Centre and scale a sample as its options say."""
    X, y = finite_or_zero(sample.X), finite_or_zero(sample.y)
    # XLA would evaluate sums over constant weights while compiling, one row at a time.
    weights = lax.optimization_barrier(jnp.ones_like(y))
    if sample.weights is not None:
        weights = jnp.where(all_valid(weights=sample.weights), sample.weights, weights)
    share = weights / weights.sum()
    x_mean, y_mean, scale = jnp.zeros_like(X[0]), jnp.zeros_like(y[0]), jnp.ones_like(X[0])
    if sample.intercept:
        (X, x_mean), (y, y_mean) = centre(X, share), centre(y, share)
    if sample.standardize:
        scale = nonzero_or_one(root_mean_square(X, share))
        X = X / scale[None]
    return Design(
        X=X,
        y=y,
        weights=weights,
        share=share,
        x_mean=x_mean,
        y_mean=y_mean,
        scale=scale,
        valid=all_valid(**sample.arrays),
    )
