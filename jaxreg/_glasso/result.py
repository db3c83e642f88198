"""What the graphical lasso and the choice of its penalty return."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jax import Array

from jaxreg._core.results import Info, bookkeeping, is_concrete, result, static
from jaxreg._data.labels import Named, variable_names

if TYPE_CHECKING:
    import pandas as pd

# The names that networkx and its like expect of an edge's two variables.
_ENDS = ["source", "target"]


def _partial_correlations(xp: Any, precision: Array) -> Array:
    root = xp.sqrt(xp.diagonal(precision, axis1=-2, axis2=-1))
    scaled = precision / (root[..., :, None] * root[..., None, :])
    diagonal = xp.broadcast_to(xp.eye(scaled.shape[-1], dtype=bool), scaled.shape)
    # Subtracting from zero, unlike negating, leaves no −0 where there is no edge.
    return xp.where(diagonal & ~xp.isnan(scaled), 1, 0 - scaled)


@result
class PrecisionFit(Named):
    """A sparse precision matrix.

    Attributes:
        precision: Θ, shape (p, p): exactly symmetric and positive definite, with exact zeros.
        cov: The inverse of Θ, shape (p, p).
        n_edges: The number of non-zeros above the diagonal of Θ; 0 if the fit failed.
        info: Status and diagnostics. `error` bounds both the worst violation of the optimality
            conditions, on the scale of correlations, and the duality gap over p.
        lam: The penalty, as it was given.
    """

    precision: Array
    cov: Array
    n_edges: Array
    info: Info
    lam: Array | None = dataclasses.field(default=None)

    @property
    def partial_corr(self) -> Array:
        """Each pair's correlation given the rest, −Θᵢⱼ/√(ΘᵢᵢΘⱼⱼ), with ones on the diagonal."""
        return bookkeeping(_partial_correlations, self.precision)

    def to_frame(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """The precision matrix as a pandas frame, with a row and a column for each variable.

        A path has a column for each λ, and a row for each entry on or above the diagonal that is
        non-zero at some λ.

        Args:
            names: One for each variable; by default those that the fit remembers.
        """
        import pandas as pd

        precision, labels = self._on_host("to_frame", names, most_axes=3)
        if precision.ndim == 2:
            return pd.DataFrame(precision, pd.Index(labels, name="variable"), labels)
        first, second = np.nonzero(np.triu(precision.any(axis=0)))
        pairs = pd.MultiIndex.from_arrays([labels[first], labels[second]], names=_ENDS)
        lams = np.asarray(self.lam)
        columns = pd.Index(lams, name="lam") if lams.ndim == 1 else None
        return pd.DataFrame(precision[:, first, second].T, pairs, columns)

    def edges(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """A pandas frame with a row for each edge, the strongest first.

        Its columns are `source` and `target`, whose order means nothing, `partial_corr` and
        `precision`.

        Args:
            names: One for each variable; by default those that the fit remembers.
        """
        import pandas as pd

        precision, labels = self._on_host("edges", names, most_axes=2)
        first, second = np.nonzero(np.triu(np.abs(precision) > 0, 1))
        entries, root = precision[first, second], np.sqrt(np.diagonal(precision))
        frame = pd.DataFrame(dict(zip(_ENDS, [labels[first], labels[second]], strict=True)))
        frame = frame.assign(partial_corr=-entries / root[first] / root[second], precision=entries)
        return frame.sort_values("partial_corr", key=abs, ascending=False, ignore_index=True)

    def _on_host(
        self, method: str, names: Sequence[str] | None, *, most_axes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The precision and the variables' names, as NumPy arrays."""
        if not is_concrete(self):
            raise TypeError(f"{method} needs concrete values: call it outside jit, vmap and grad")
        if self.precision.ndim > most_axes:
            raise TypeError(f"{method} needs one fit; pick one from a batch with fits[i]")
        labels = variable_names(self, names, self.precision.shape[-1])
        return np.asarray(self.precision), np.array(labels, object)


@result
class GraphSelection(Named):
    """A graph chosen from a path.

    Attributes:
        fit: The fit to all rows at the chosen penalty.
        lam: That penalty.
        lams: The penalties tried, shape (m,).
        scores: The criterion at each, shape (m,).
        n_edges: The number of edges at each, in the fit to all rows; shape (m,).
        criterion: "ebic", "cv" or "stars" (static).
        info: The worst status, and the largest error, of all the fits made. A fold or subsample
            that has no fit does not count, unless no penalty is left with a score.
        fold_loss: For "cv", each fold's test deviance, shape (n_folds, m); NaN where it has no fit.
        folds: For "cv", each row's fold.
    """

    fit: PrecisionFit
    lam: Array
    lams: Array
    scores: Array
    n_edges: Array
    criterion: str = static()
    info: Info
    fold_loss: Array | None = dataclasses.field(default=None)
    folds: Array | None = dataclasses.field(default=None)
