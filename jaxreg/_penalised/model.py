"""A penalised regression as the user states it, and the rules that its values must meet."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.derivatives import finite_or_zero
from jaxreg._core.results import is_on_host, result, static
from jaxreg._core.validity import Rule, Rules, all_valid
from jaxreg._data.design import blank_deleted_rows, usable_weights
from jaxreg._data.padding import pad_rows, padded_length
from jaxreg._data.sparse import SparseMatrix
from jaxreg._families.family import Family

_BOUND_RULES = {
    "lower": Rule(lambda x: x <= 0, "at most 0, since the bounds must contain 0"),
    "upper": Rule(lambda x: x >= 0, "at least 0, since the bounds must contain 0"),
}
# A group's proximal map has a closed form only if these are equal within it.
BY_GROUP = ("penalty_weights", "ridge_weights")


class Limits(NamedTuple):
    """The error that certifies an answer, and the most steps to take toward it."""

    tol: Array
    max_iter: Array


@result
class Model:
    """The data and options of a call. `y` and `offset` are matrices, even with one column.

    Attributes:
        l1_ratio: None if it is known to be 1.
        groups: For each column, the first column of its group; None if each is its own.
        group_sizes: For each column, the size of its group.
        largest_group: The most columns in one group.
        has_response_axis: Whether the result keeps an axis over responses or classes.
        intercept: Whether the level of η is free, so that the columns may be centred.
        may_be_lasso: Whether `l1_ratio` is 1, or is traced and so could be.
        is_least_squares: Whether the loss is a quadratic in a dense X, with one response and no
            groups or bounds. That picks the solver.
        is_glm: Whether the user called a `glm` function. That picks only what is reported.
    """

    X: Any
    y: Array
    weights: Array | None
    offset: Array | None
    family: Family
    l1_ratio: Array | None
    penalty_weights: Array | None
    ridge_weights: Array | None
    groups: Array | None
    group_sizes: Array | None
    lower: Array | None
    upper: Array | None
    largest_group: int = static()
    has_response_axis: bool = static()
    intercept: bool = static()
    standardize: bool = static()
    may_be_lasso: bool = static()
    is_least_squares: bool = static()
    is_glm: bool = static()

    @property
    def rules(self) -> Rules:
        """The rules that this model adds to the usual ones."""
        return _BOUND_RULES | {"y": self.family.rule}

    @property
    def arrays(self) -> dict[str, Any]:
        """The arrays that have a rule for each entry, by argument name. A sparse X is left out."""
        by_row = {"y": self.y, "offset": self.offset}
        if not self.has_response_axis:
            by_row = {k: a if a is None or a.shape[1] > 1 else a[:, 0] for k, a in by_row.items()}
        names = ("weights", "l1_ratio", "penalty_weights", "ridge_weights", "lower", "upper")
        X = None if isinstance(self.X, SparseMatrix) else self.X
        return {"X": X, **by_row, **{name: getattr(self, name) for name in names}}

    @property
    def fits_intercept(self) -> bool:
        """Whether the level of η is a parameter. The Cox model's loss does not depend on it."""
        return self.intercept and self.family.has_intercept

    @property
    def row_weights(self) -> Array:
        """The weights that were given; ones if none were, or if they are invalid."""
        return usable_weights(self.weights, len(self.y), self.y.dtype)

    @property
    def l1_factors(self) -> Array | None:
        """The penalty weights, with inf for each column that either kind of weight excludes."""
        if self.ridge_weights is None:
            return self.penalty_weights
        ones = jnp.ones_like(self.ridge_weights)
        given = ones if self.penalty_weights is None else self.penalty_weights
        return jnp.where(self.ridge_weights == jnp.inf, jnp.inf, given)

    @property
    def ridge_factors(self) -> Array | None:
        """The ridge weights, with 1 in place of those that exclude a column or are invalid."""
        given = self.ridge_weights
        return None if given is None else jnp.where((given >= 0) & (given < jnp.inf), given, 1)

    @property
    def informative_weights(self) -> Array:
        """`row_weights`, but 0 in any row that the loss does not depend on."""
        return self.family.informative_weights(self.y, self.row_weights)

    def usable(self, values: Array) -> Array:
        """Values by row, with zeros in the deleted rows and in place of NaN or inf."""
        values = finite_or_zero(values)
        return values if self.weights is None else blank_deleted_rows(values, self.row_weights)

    def padded(self, *other_arguments: Any) -> "Model":
        """In a plain dense call, the model with rows of weight 0 added, to share a program."""
        if isinstance(self.X, SparseMatrix) or not is_on_host(self, other_arguments):
            return self
        length = padded_length(*self.X.shape)
        weights = np.ones(len(self.y), self.y.dtype) if self.weights is None else self.weights
        by_row = {"X": self.X, "y": self.y, "weights": weights, "offset": self.offset}
        return replace(self, **{k: pad_rows(a, length) for k, a in by_row.items() if a is not None})

    def is_valid(self) -> Array:
        """Whether all the values meet their rules."""
        valid = all_valid(self.rules, **self.arrays)
        if isinstance(self.X, SparseMatrix):
            # A jitted function closes over X, and XLA would test its entries while compiling.
            valid &= valid_stored_entries(lax.optimization_barrier(self.X), self.weights).all()
        for name in BY_GROUP:
            valid &= jnp.all(equal_within_groups(self, name))
        for holds in (bounds_are_supported, outcomes_present):
            valid &= jnp.all(holds(self))
        return valid


# Like a rule, each test below takes NumPy and JAX arrays alike.


def valid_stored_entries(X: SparseMatrix, weights: Any) -> Any:
    """Which stored entries are finite, or in a deleted row."""
    finite = abs(X.values) < np.inf
    return finite if weights is None else finite | (weights[X.rows] == 0)


def equal_within_groups(model: Model, name: str) -> Any:
    """Which columns have the same weight of that name as the first column of their group."""
    weights = getattr(model, name)
    return True if model.groups is None or weights is None else weights == weights[model.groups]


def bounds_are_supported(model: Model) -> Any:
    """Which columns have bounds of 0 or infinity, or else a coefficient that is a group alone."""
    supported: Any = True
    for bound in (model.lower, model.upper):
        if bound is not None:
            supported = supported & ((bound == 0) | (abs(bound) == np.inf))
    if model.has_response_axis and model.y.shape[1] > 1:
        return supported
    return True if model.group_sizes is None else supported | (model.group_sizes == 1)


def needed_outcomes(model: Model) -> Any:
    """Which kept rows show each outcome that a free level of η needs; None if it needs none."""
    shown = model.family.outcomes(model.y) if model.intercept else None
    return shown if shown is None or model.weights is None else shown & (model.weights[:, None] > 0)


def outcomes_present(model: Model) -> Any:
    """Which of those outcomes occur."""
    shown = needed_outcomes(model)
    return True if shown is None else shown.any(axis=0)
