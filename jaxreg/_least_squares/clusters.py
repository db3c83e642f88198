"""Turn the labels of clusters into integer codes. Rows of weight 0 need no label."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.frames import single_column
from jaxreg._core.results import is_concrete
from jaxreg._data.design import Sample
from jaxreg._data.labels import as_codes

MISSING = -1


def as_cluster_codes(labels: Any, sample: Sample) -> Any:
    """For each row, a number below n that stands for its label; `MISSING` for a traced NaN."""
    n = len(sample.y)
    if isinstance(labels, Array) and not is_concrete(labels):
        codes = as_codes("clusters", labels, n)
        return jnp.where(labels != labels, MISSING, codes)
    labels = single_column(labels)
    if sample.weights is not None and is_concrete(sample.weights):
        labels = _relabel_deleted_rows(labels, np.asarray(sample.weights) != 0)
    return as_codes("clusters", labels, n)


def require_two_clusters(codes: np.ndarray) -> None:
    """Refuse concrete codes that are all the same."""
    if np.ptp(codes) == 0:
        raise ValueError(
            "ols: clustered errors need at least 2 clusters, but all rows that count are in one"
        )


def _relabel_deleted_rows(labels: Any, kept: np.ndarray) -> Any:
    """Give each deleted row the label of the first kept row. `as_codes` reports a wrong shape."""
    source = np.where(kept, np.arange(len(kept)), kept.argmax())
    if isinstance(labels, list | tuple | range) and len(labels) == len(kept):
        return [labels[row] for row in source]
    if hasattr(labels, "shape") and (values := np.asanyarray(labels)).shape == kept.shape:
        return values[source]
    return labels
