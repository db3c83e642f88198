"""What the graphical lasso and the choice of its penalty return."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

from jaxreg._core.results import Info, result, static
from jaxreg._data.labels import Named, as_frame, variable_names

if TYPE_CHECKING:
    import pandas as pd


@result
class PrecisionFit(Named):
    """A sparse precision matrix.

    Attributes:
        precision: Θ, shape (p, p): exactly symmetric and positive definite, with exact zeros.
        cov: The inverse of Θ, shape (p, p).
        n_edges: The number of non-zeros above the diagonal of Θ; 0 if the fit failed.
        info: Status and diagnostics. `error` bounds both the worst violation of the optimality
            conditions, on the scale of correlations, and the duality gap over p.
    """

    precision: Array
    cov: Array
    n_edges: Array
    info: Info

    @property
    def partial_corr(self) -> Array:
        """Each pair's correlation given the rest, −Θᵢⱼ/√(ΘᵢᵢΘⱼⱼ), with ones on the diagonal."""
        root = jnp.sqrt(jnp.diagonal(self.precision, axis1=-2, axis2=-1))
        scaled = self.precision / (root[..., :, None] * root[..., None, :])
        diagonal = jnp.broadcast_to(jnp.eye(scaled.shape[-1], dtype=bool), scaled.shape)
        # Subtracting from zero, unlike negating, leaves no −0 where there is no edge.
        return jnp.where(diagonal & ~jnp.isnan(scaled), 1, 0 - scaled)

    def to_frame(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """The precision matrix as a pandas frame, with a row and a column for each variable.

        Args:
            names: One for each variable; by default those that the fit remembers.
        """
        rows = variable_names(self, names, self.precision.shape[-1])
        return as_frame(dict(enumerate(self.precision)), rows).set_axis(rows, axis=1)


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
        info: The worst status, and the largest error, of all the fits made.
    """

    fit: PrecisionFit
    lam: Array
    lams: Array
    scores: Array
    n_edges: Array
    criterion: str = static()
    info: Info
