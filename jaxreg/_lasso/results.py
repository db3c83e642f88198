"""What the lasso family returns."""

from jax import Array

from jaxreg._core.results import Info, result
from jaxreg._data.design import LinearFit
from jaxreg._data.labels import Named


@result
class LassoFit(LinearFit):
    """A fit of the lasso family: a `LinearFit` whose coefficients have exact zeros.

    Attributes:
        lam: The penalty; for a constrained fit, the equivalent one.
        df: The number of non-zero coefficients.
    """

    lam: Array
    df: Array


@result
class LassoCV(Named):
    """A cross-validated lasso or elastic net.

    Attributes:
        fit: The fit to all rows at the chosen penalty.
        lams: The penalties tried, shape (m,).
        fold_mse: Each fold's weighted mean squared test error, shape (n_folds, m); NaN for a fold
            whose rows all have weight 0.
        lam_min: The penalty with the least mean error over folds. A fold counts in proportion to
            the mean of its positive row weights.
        lam_1se: The largest penalty whose mean error is within a standard error of that.
        info: The worst status, and the largest error, of all the fits made.
    """

    fit: LassoFit
    lams: Array
    fold_mse: Array
    lam_min: Array
    lam_1se: Array
    info: Info
