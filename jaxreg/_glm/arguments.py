"""Turn the arguments of a public call into a `Model`, and check their shapes."""

from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core.arguments import (
    as_floats,
    as_parameter,
    require_affordable,
    require_option,
    require_shape,
)
from jaxreg._core.frames import single_column
from jaxreg._core.results import is_concrete
from jaxreg._data.labels import as_codes, column_names
from jaxreg._data.padding import can_pad
from jaxreg._data.sparse import as_sparse, is_sparse, stored_values
from jaxreg._glm.losses import FAMILIES, as_loss
from jaxreg._glm.model import Model
from jaxreg._glm.result import warn_if_responses_differ

_SUCCESSES_AND_FAILURES = (
    "for counts of successes and failures pass y=successes / trials and weights=trials, and of two "
    "dummy columns pass the one that marks a success"
)


def as_model(
    X: Any,
    y: Any,
    *,
    family: Any = "gaussian",
    l1_ratio: ArrayLike = 1.0,
    offset: ArrayLike | None = None,
    groups: Any = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> tuple[Model, np.ndarray | None]:
    """The model, and the sorted classes if y held labels."""
    if not callable(family) and not (isinstance(family, str) and family in FAMILIES):
        names = ", ".join(map(repr, FAMILIES))
        raise ValueError(
            f"family must be one of {names} or a function loss(eta, y), not {family!r}"
        )
    require_option("intercept", intercept, (True, False))
    require_option("standardize", standardize, (True, False))
    # A user's loss takes a response with any number of columns, even one.
    y, classes = y if callable(family) else single_column(y), None
    if family == "multinomial" and _n_axes(y) == 1:
        y, classes = _indicators(y, weights)
    warn_if_responses_differ("y", column_names(y) or classes, offset)
    X, y = _as_data(X, y, weights)
    (n, p), dtype = X.shape, y.dtype
    _require_response_shape(y, n, family)

    def optional(name: str, value: Any, *shapes: tuple[int, ...]) -> Any:
        return None if value is None else as_parameter(name, value, dtype, *shapes)

    ratio = as_parameter("l1_ratio", l1_ratio, dtype)
    offset = optional("offset", offset, *dict.fromkeys([y.shape, (n,)]))
    first_of_group, group_sizes = _as_groups(groups, p)
    model = Model(
        X=X,
        y=_as_columns(y),
        weights=optional("weights", weights, (n,)),
        offset=None if offset is None else _as_columns(offset),
        loss=as_loss(family, y.shape[1:], dtype),
        l1_ratio=None if isinstance(ratio, np.ndarray) and ratio == 1 else ratio,
        penalty_weights=optional("penalty_weights", penalty_weights, (p,)),
        groups=first_of_group,
        group_sizes=group_sizes,
        lower=optional("lower", lower, (), (p,)),
        upper=optional("upper", upper, (), (p,)),
        largest_group=1 if group_sizes is None else int(group_sizes.max()),
        has_response_axis=y.ndim == 2,
        intercept=bool(intercept),
        standardize=bool(standardize),
    )
    return model, classes


def _n_axes(y: Any) -> int:
    return len(y.shape) if hasattr(y, "shape") else np.ndim(y)


def _as_data(X: Any, y: Any, weights: Any) -> tuple[Any, Array]:
    if not is_sparse(X):
        X, y = as_floats(weights, X=X, y=y)
        require_shape("X", X, (None, None))
        return X, y
    by_column, entries = stored_values("X", X)
    _, y = as_floats(weights, X=entries[:0], y=y)  # X has its say in the float type.
    dtype: DTypeLike = y.dtype
    return as_sparse(by_column, dtype), y


def _require_response_shape(y: Array, n: int, family: Any) -> None:
    if family == "multinomial":
        require_shape("y", y, (n, None))
        if y.shape[1] == 1:
            raise ValueError("y has a single class, and the multinomial family needs two or more")
    elif y.ndim == 2 and (callable(family) or (family == "gaussian" and y.shape[1] > 1)):
        require_shape("y", y, (n, None))
    elif family == "binomial":
        require_shape("y", y, (n,), several=_SUCCESSES_AND_FAILURES)
    else:
        require_shape("y", y, (n,))


def _as_columns(array: Any) -> Any:
    # On the device, a reshape would compile for each number of rows.
    return (np.asarray(array) if can_pad(array) else array).reshape(len(array), -1)


def _indicators(labels: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """A column for each class that occurs in a row of positive weight, and those classes."""
    if not is_concrete(labels):
        raise TypeError(
            "traced labels do not tell the number of classes; pass jax.nn.one_hot(y, n_classes)"
        )
    n, is_kept = len(labels), None
    if weights is not None and is_concrete(weights):
        is_kept = np.asarray(as_parameter("weights", weights, np.float64, (n,))) != 0
    if is_kept is None or is_kept.all() or not is_kept.any():
        is_kept = np.ones(n, bool)
        as_codes("y", labels, n)  # This refuses a missing label.
    else:
        stand_in = np.asarray(labels, object)[is_kept.argmax()]
        as_codes("y", np.where(is_kept, np.asarray(labels, object), stand_in), n)
    kept = np.asarray(labels)[is_kept]
    if kept.dtype.kind == "f" and not (np.isfinite(kept) & (kept == np.round(kept))).all():
        raise ValueError("y must hold whole numbers or text as labels, or (n, K) shares")
    classes, codes = np.unique(kept, return_inverse=True)
    require_affordable(
        f"the indicators of {len(classes)} classes",
        (n, len(classes)),
        "if y is a measurement or a count and not a class, choose another family",
    )
    indicators = np.zeros((n, len(classes)), bool)
    indicators[is_kept, codes] = True
    return indicators, classes


def _as_groups(groups: Any, p: int) -> tuple[Any, Any]:
    """For each column, the first column of its group and the group's size; None if all are 1."""
    if groups is None:
        return None, None
    if not is_concrete(groups):
        raise TypeError("groups must be concrete, so close over them instead of tracing them")
    labels = np.asarray(groups)
    require_shape("groups", labels, (p,), several="put each column of X in a single group")
    if labels.dtype.kind not in "iu":
        raise TypeError(f"groups must hold an integer label for each column, not {labels.dtype}")
    _, first, codes, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) == p:
        return None, None
    return first[codes].astype(np.int32), sizes[codes].astype(np.int32)
