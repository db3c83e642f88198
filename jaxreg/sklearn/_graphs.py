"""The adapter for the graphical lasso."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import jax
import numpy as np
from jax.typing import ArrayLike
from sklearn.covariance import EmpiricalCovariance

import jaxreg
from jaxreg.sklearn._common import options_of, training_data


@dataclass(eq=False, repr=False)
class GraphicalLasso(EmpiricalCovariance):
    """`jaxreg.glasso` of the covariance of X. As in scikit-learn, the diagonal is free by default.

    `score`, the Gaussian log-likelihood, and `mahalanobis` are scikit-learn's.
    """

    alpha: float = 0.01
    _: KW_ONLY
    penalize_diagonal: bool = False
    tol: float | None = None
    max_iter: int | None = None

    store_precision = True

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Set `location_`, `covariance_`, `precision_` and `n_iter_`."""
        rows = training_data(self, X, ensure_min_samples=2)
        with jax.enable_x64(True):
            moments = jaxreg.moments(rows)
            options = options_of(self, "penalize_diagonal", "tol", "max_iter")
            fit = jaxreg.glasso(moments.cov, self.alpha, **options)
            self.location_ = np.array(moments.mean)
            self.covariance_, self.precision_ = np.array(fit.cov), np.array(fit.precision)
        self.n_iter_ = int(fit.info.n_iter)
        return self
