"""Turn a user's labels for classes into numbers."""

from typing import Any

import numpy as np

from jaxreg._core.arguments import as_parameter, require_affordable
from jaxreg._core.results import is_concrete
from jaxreg._data.labels import as_codes


def class_indicators(labels: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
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
