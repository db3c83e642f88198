"""Turn a user's labels for classes into numbers."""

from typing import Any

import numpy as np

from jaxreg._core.arguments import as_parameter, require_affordable
from jaxreg._core.results import is_concrete
from jaxreg._core.sharding import spans_processes
from jaxreg._data.labels import as_codes


def class_indicators(labels: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """A column for each class that occurs in a row of positive weight, and those classes."""
    if not is_concrete(labels) or spans_processes(labels):
        raise TypeError(
            "traced labels do not tell the number of classes; pass jax.nn.one_hot(y, n_classes)"
        )
    is_kept, classes, codes = _read(labels, weights)
    if classes.dtype.kind == "f" and not all(float(label).is_integer() for label in classes):
        raise ValueError("y must hold whole numbers or text as labels, or (n, K) shares")
    require_affordable(
        f"the indicators of {len(classes)} classes",
        (len(labels), len(classes)),
        "if y is a measurement or a count and not a class, choose another family",
    )
    indicators = np.zeros((len(labels), len(classes)), bool)
    indicators[is_kept, codes] = True
    return indicators, classes


def holds_labels(y: Any, weights: Any) -> bool:
    """Whether a binomial y is concrete text, or else two numbers that are not both shares."""
    if not is_concrete(y) or spans_processes(y, weights) or np.ndim(y) != 1:
        return False
    values = np.asarray(y)
    if values.dtype.kind not in "iuf":
        return values.dtype.kind in "OSUT" and any(isinstance(v, str | bytes) for v in values)
    if ((values >= 0) & (values <= 1)).all():
        return False
    distinct = np.unique(values[_kept_rows(len(values), weights)])
    is_pair = len(distinct) == 2 and np.isfinite(distinct).all()
    return bool(is_pair and (distinct[0] < 0 or distinct[1] > 1))


def second_of_two(labels: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have the later of two labels in sorted order, and the two."""
    is_kept, classes, codes = _read(labels, weights)
    if len(classes) == 1:
        raise ValueError(f"y has a single class, {str(classes[0])!r}, in the rows that count")
    if len(classes) > 2:
        raise ValueError(
            f"y has {len(classes)} classes, {np.array2string(classes, threshold=6)}, and the "
            'binomial family takes two; use family="multinomial"'
        )
    is_second = np.zeros(len(labels), bool)
    is_second[is_kept] = codes == 1
    return is_second, classes


def _read(labels: Any, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which rows count, their sorted classes, and the place of each one's label among those."""
    is_kept, complete = _kept_rows(len(labels), weights), labels
    if not is_kept.all():
        stand_in = np.asarray(labels, object)[is_kept.argmax()]
        complete = np.where(is_kept, np.asarray(labels, object), stand_in)
    as_codes("y", complete, len(labels))  # This refuses a missing label.
    return is_kept, *np.unique(np.asarray(labels)[is_kept], return_inverse=True)


def _kept_rows(n: int, weights: Any) -> np.ndarray:
    if weights is None or not is_concrete(weights):
        return np.ones(n, bool)
    is_kept = np.asarray(as_parameter("weights", weights, np.float64, (n,))) != 0
    return is_kept | ~is_kept.any()
