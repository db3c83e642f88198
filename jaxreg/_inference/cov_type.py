"""The kind of covariance that a call asks for, with its clusters or lags."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_traced_count, require_option
from jaxreg._core.frames import column_at, is_frame, single_column
from jaxreg._core.results import is_concrete, is_plain, result, static
from jaxreg._core.validity import NON_NEGATIVE, Rule
from jaxreg._data.labels import as_codes
from jaxreg._data.padding import pad_rows

LAGS_RULE = {"lags": Rule(NON_NEGATIVE.holds, "at least 0")}
_NAMES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_NO_CLUSTER = -1


@result
class CovType:
    """A call's `cov_type`, `clusters` and `lags`.

    Attributes:
        name: Static. "classical", "HC0" to "HC3", "cluster" or "HAC".
        clusters: For each row, a number below n that stands for its label; negative for a traced
            NaN. Shape (n, 1), or (n, 3) for two labels and then their combination. None unless the
            name is "cluster".
        lags: The longest lag. None unless the name is "HAC".
    """

    name: str = static()
    clusters: Any
    lags: Array | None

    @property
    def is_two_way(self) -> bool:
        """Whether each row has two labels."""
        return self.clusters is not None and self.clusters.shape[1] > 1

    def padded(self, n_rows: int) -> "CovType":
        """The same for data that have been padded to `n_rows` with rows of weight 0."""
        if self.clusters is None or len(self.clusters) == n_rows:
            return self
        return replace(self, clusters=pad_rows(self.clusters, n_rows))

    def is_valid(self, weights: Array) -> Array:
        """Whether `lags` is at least 0, or the rows that count fill two or more known clusters."""
        if self.clusters is None:
            return jnp.asarray(self.lags is None or self.lags >= 0)
        is_kept = weights[:, None] > 0
        lowest = jnp.where(is_kept, self.clusters, len(weights)).min(axis=0)
        highest = jnp.where(is_kept, self.clusters, _NO_CLUSTER).max(axis=0)
        return ((lowest != _NO_CLUSTER) & (lowest < highest)).all()


def as_cov_type(
    name: str, clusters: Any, lags: ArrayLike | None, *, weights: Array | None, n_rows: int
) -> CovType:
    """Check a call's options. Rows of weight 0 need no cluster."""
    require_option("cov_type", name, _NAMES)
    _require_exactly_when(name, "cluster", "clusters", clusters)
    _require_exactly_when(name, "HAC", "lags", lags)
    return CovType(
        name=name,
        clusters=None if clusters is None else _as_cluster_codes(clusters, weights, n_rows),
        lags=None if lags is None else as_traced_count("lags", lags),
    )


def require_two_clusters(function: str, cov_type: CovType, data: Any) -> None:
    """In a plain call on `data`, refuse clusters that are all the same."""
    codes = cov_type.clusters
    if codes is not None and is_plain((data, codes)) and not np.ptp(codes, axis=0).all():
        raise ValueError(
            f"{function}: clustered errors need at least 2 clusters, but all rows that count are "
            "in one"
        )


def _require_exactly_when(cov_type: str, kind: str, name: str, value: Any) -> None:
    if cov_type == kind and value is None:
        raise ValueError(f'cov_type="{kind}" needs {name}=')
    if cov_type != kind and value is not None:
        raise ValueError(f'{name} is only used with cov_type="{kind}", not with "{cov_type}"')


def _as_cluster_codes(clusters: Any, weights: Array | None, n_rows: int) -> Any:
    ways = [_as_one_way(labels, weights, n_rows) for labels in _split_ways(clusters, n_rows)]
    xp: Any = np if is_concrete(ways) else jnp
    codes = xp.stack(ways, axis=1)
    if len(ways) == 1:
        return codes
    size = {} if xp is np else {"size": n_rows}
    both = xp.unique(codes, axis=0, return_inverse=True, **size)[1]
    return xp.column_stack([codes, both.astype(np.int32)])


def _split_ways(clusters: Any, n_rows: int) -> list[Any]:
    """The one or two columns of labels. A tuple is a single label, and a list is a row."""
    clusters = single_column(clusters)
    if isinstance(clusters, list) and clusters and isinstance(clusters[0], list):
        clusters = np.array(clusters, object)
    if len(getattr(clusters, "shape", ())) < 2:
        return [clusters]
    if clusters.shape != (n_rows, 2):
        raise ValueError(
            f"clusters must have shape ({n_rows},), or ({n_rows}, 2) to cluster two ways, not "
            f"{clusters.shape}"
        )
    if is_frame(clusters):
        return [column_at(clusters, way) for way in range(2)]
    return list((np.asanyarray(clusters) if is_concrete(clusters) else clusters).T)


def _as_one_way(labels: Any, weights: Array | None, n_rows: int) -> Any:
    if isinstance(labels, Array) and not is_concrete(labels):
        codes = as_codes("clusters", labels, n_rows)
        return jnp.where(labels != labels, _NO_CLUSTER, codes)
    if weights is not None and is_concrete(weights):
        labels = _relabel_deleted_rows(labels, np.asarray(weights) != 0)
    return as_codes("clusters", labels, n_rows)


def _relabel_deleted_rows(labels: Any, kept: np.ndarray) -> Any:
    """Give each deleted row the label of the first kept row. `as_codes` reports a wrong shape."""
    source = np.where(kept, np.arange(len(kept)), kept.argmax())
    if isinstance(labels, list | tuple | range) and len(labels) == len(kept):
        return [labels[row] for row in source]
    if hasattr(labels, "shape") and (values := np.asanyarray(labels)).shape == kept.shape:
        return values[source]
    return labels
