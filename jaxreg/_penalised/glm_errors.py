"""The sampling distribution of a maximum-likelihood fit.

With information H and scores sᵢ, the covariance is H⁻¹, or else the sandwich H⁻¹(Σ sᵢsᵢᵀ)H⁻¹. Both
are formed on columns that are orthonormal under the loss's curvature, where H is well conditioned.

Source: Zeileis (2006), "Object-oriented computation of sandwich estimators".
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.factorisations import cholesky, cholesky_solve
from jaxreg._core.linalg import epsilon, identity_outside, nonzero_or_one, root_mean_square
from jaxreg._core.sums import row_product, total
from jaxreg._data.design import Sample, make_design
from jaxreg._inference.cov_type import CovType
from jaxreg._inference.sampling import Sampling
from jaxreg._inference.sandwich import FittedRows, Rounding, with_sandwich
from jaxreg._least_squares.ols_core import fit_ols, orthonormalise
from jaxreg._least_squares.whitening import whiten
from jaxreg._penalised.model import Model


class AtFit(NamedTuple):
    """The distribution of a fit's estimates.

    Attributes:
        distance: How far a Newton step would move η, as a root mean square; for the Gaussian
            family, over that of y. It is near zero only if the fit maximises this likelihood.
    """

    sampling: Sampling
    df_resid: Array
    distance: Array


class _Likelihood:
    """The derivatives of the mean loss at a fit, along any columns of the design."""

    def __init__(self, model: Model, linear: Array) -> None:
        weights = model.row_weights
        response = model.family.response(model.usable(model.y), weights / total(weights))
        eta = linear[:, None] + (0 if model.offset is None else model.usable(model.offset))
        eta = model.usable(eta)[..., None]
        self.family, self.eta, self.response = model.family, eta, response
        self.curvature = model.family.curvature(eta, response)

    def scores(self, columns: Array) -> Array:
        """Each row's term in the gradient of the log likelihood, shape (n, k)."""
        return self.family.scores(self.eta, columns[:, None], self.response)[:, 0]

    def information(self, columns: Array) -> Array:
        """Minus its Hessian, shape (k, k). The columns pass through the curvature as lanes."""
        return row_product(columns, self.curvature.times(columns[:, None])[:, 0])


def sampling_at(model: Model, coef: Array, intercept: Array, cov_type: CovType) -> AtFit:
    """The distribution of these estimates, if they maximise the model's likelihood."""
    if model.family.is_quadratic:
        return _by_least_squares(model, coef, cov_type)
    X, is_kept = model.usable(model.X), model.row_weights > 0
    likelihood = _Likelihood(model, intercept + X @ coef)
    # A row whose variance underflows still counts toward the degrees of freedom.
    variance = jnp.maximum(likelihood.curvature.diagonal[:, 0, 0], jnp.finfo(X.dtype).tiny)
    weights = jnp.where(model.informative_weights > 0, variance, 0)
    design = make_design(
        Sample(X=X, y=X @ coef, weights=weights, intercept=model.intercept, standardize=False)
    )
    whitened = whiten(design, model.intercept)
    basis, columns, correction, kept = orthonormalise(design, whitened, model.fits_intercept)
    Q = columns @ correction

    root = cholesky(identity_outside(kept, likelihood.information(Q)))
    bread = cholesky_solve(root, jnp.diag(kept.astype(X.dtype)))
    coordinates = row_product(design.share * (design.X @ coef), Q)
    if model.fits_intercept:
        coordinates = coordinates.at[0].set((intercept + design.x_mean @ coef) / basis[0, 0])
    sampling = Sampling(
        basis=basis,
        coordinates=coordinates,
        cov=bread / total(model.row_weights),
        unit=jnp.ones((), X.dtype),
        sigma=jnp.ones((), X.dtype),
        kept=kept,
        x_mean=design.x_mean,
        scale=whitened.scale,
        row_space=whitened.row_space,
        intercept=model.fits_intercept,
        perfect=jnp.asarray(False),
        normal_df=jnp.full((), jnp.inf, X.dtype),
    )

    scores = likelihood.scores(Q) @ bread
    distance = jnp.linalg.norm(lax.stop_gradient(total(scores)))
    df = is_kept.sum(dtype=jnp.int32) - kept.sum(dtype=jnp.int32)
    if cov_type.name != "classical":
        # Residuals no larger than the fit's own error say nothing about the variance.
        rounding = Rounding((4 * distance + 16 * epsilon(X)) ** 2, jnp.zeros_like(distance))
        rows = FittedRows(scores, Q, design.share, is_kept, df)
        sampling = with_sandwich(sampling, cov_type, rows, rounding)
    return AtFit(sampling, df, distance)


def _by_least_squares(model: Model, coef: Array, cov_type: CovType) -> AtFit:
    """The Gaussian family has a variance to estimate, and so has the t tests of `ols`."""
    y = (model.y if model.offset is None else model.y - model.offset)[:, 0]
    sample = Sample(
        X=model.X, y=y, weights=model.weights, intercept=model.intercept, standardize=False
    )
    fit, design = fit_ols(sample, cov_type, fallback=True), make_design(sample)
    both = jnp.column_stack([design.X @ (coef - fit.coef), design.y])
    step, spread = root_mean_square(lax.stop_gradient(both), lax.stop_gradient(design.share))
    return AtFit(fit._sampling, fit.df_resid, step / nonzero_or_one(spread))
