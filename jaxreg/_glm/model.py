"""A GLM as the user states it, and the rules that its values must meet."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.results import result, static
from jaxreg._core.validity import Rule, Rules, all_valid
from jaxreg._data.padding import can_pad, pad_rows, padded_length
from jaxreg._data.sparse import SparseMatrix
from jaxreg._glm.losses import CUSTOM, Loss


def _sums_to_one(y: Any) -> Any:
    # Loose enough for shares that were printed to four digits.
    return (y >= 0) & (abs(y.sum(axis=1, keepdims=True) - 1) <= 1e-3)


_RESPONSE_RULES = {
    "binomial": Rule(lambda y: (y >= 0) & (y <= 1), "between 0 and 1 for the binomial family"),
    "poisson": Rule(
        lambda y: (y >= 0) & (y < np.inf), "finite and non-negative for the Poisson family"
    ),
    "multinomial": Rule(_sums_to_one, "finite, non-negative shares that sum to 1 in each row"),
}
_BOUND_RULES = {
    "lower": Rule(lambda x: x <= 0, "at most 0, since the bounds must contain 0"),
    "upper": Rule(lambda x: x >= 0, "at least 0, since the bounds must contain 0"),
}


@result
class Model:
    """The data and options of a call. `y` and `offset` have shape (n, K), even if K is 1.

    Attributes:
        l1_ratio: None if it is known to be 1.
        groups: For each column, the first column of its group; None if each is its own.
        group_sizes: For each column, the size of its group.
        largest_group: The most columns in one group.
        has_response_axis: Whether the result keeps the axis of length K.
    """

    X: Any
    y: Array
    weights: Array | None
    offset: Array | None
    loss: Loss
    l1_ratio: Array | None
    penalty_weights: Array | None
    groups: Array | None
    group_sizes: Array | None
    lower: Array | None
    upper: Array | None
    largest_group: int = static()
    has_response_axis: bool = static()
    intercept: bool = static()
    standardize: bool = static()

    @property
    def rules(self) -> Rules:
        """The rules that this family adds to the usual ones."""
        rule = _RESPONSE_RULES.get(self.loss.family)
        return _BOUND_RULES | ({} if rule is None else {"y": rule})

    @property
    def arrays(self) -> dict[str, Any]:
        """The arrays that have a rule for each entry, by argument name. A sparse X is left out."""
        by_row = {"y": self.y, "offset": self.offset}
        if not self.has_response_axis:
            by_row = {name: a if a is None else a[:, 0] for name, a in by_row.items()}
        names = ("weights", "l1_ratio", "penalty_weights", "lower", "upper")
        X = None if isinstance(self.X, SparseMatrix) else self.X
        return {"X": X, **by_row, **{name: getattr(self, name) for name in names}}

    @property
    def has_explicit_null_model(self) -> bool:
        """Whether the fit with every penalised slope at zero has a closed form."""
        if self.penalty_weights is not None or self.loss.family == CUSTOM:
            return False
        is_exact = self.offset is None or self.loss.family in ("gaussian", "poisson")
        return is_exact or not self.intercept

    def padded(self, *other_arguments: Any) -> "Model":
        """In a plain dense call, the model with rows of weight 0 added, to share a program."""
        if isinstance(self.X, SparseMatrix) or not can_pad(self, other_arguments):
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
        for holds in (equal_within_groups(self), bounds_are_supported(self), classes_present(self)):
            valid &= jnp.all(holds)
        return valid


# Like a rule, each test below takes NumPy and JAX arrays alike.


def valid_stored_entries(X: SparseMatrix, weights: Any) -> Any:
    """Which stored entries are finite, or in a deleted row."""
    finite = abs(X.values) < np.inf
    return finite if weights is None else finite | (weights[X.rows] == 0)


def equal_within_groups(model: Model) -> Any:
    """Which columns have the penalty weight of the first column of their group."""
    if model.groups is None or model.penalty_weights is None:
        return True
    return model.penalty_weights == model.penalty_weights[model.groups]


def bounds_are_supported(model: Model) -> Any:
    """Which columns have bounds of 0 or infinity, or else a coefficient that is a group alone."""
    supported: Any = True
    for bound in (model.lower, model.upper):
        if bound is not None:
            supported = supported & ((bound == 0) | (abs(bound) == np.inf))
    if model.y.shape[1] > 1:
        return supported
    return True if model.group_sizes is None else supported | (model.group_sizes == 1)


def class_members(model: Model) -> Any:
    """Which kept rows show each outcome that an intercept needs to be finite; None if none does."""
    y, family = model.y, model.loss.family
    if family not in _RESPONSE_RULES or not model.intercept:
        return None
    members = y > 0
    if family == "binomial":
        members = y.__array_namespace__().concat([y < 1, y > 0], axis=1)
    return members if model.weights is None else members & (model.weights[:, None] > 0)


def classes_present(model: Model) -> Any:
    """Which of those outcomes occur."""
    members = class_members(model)
    return True if members is None else members.any(axis=0)
