"""The graphical lasso along a grid of penalties."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_parameter, as_static_count
from jaxreg._core.batching import map_in_groups
from jaxreg._core.compiling import core, iterative_core
from jaxreg._core.derivatives import nan_where
from jaxreg._core.reporting import checked, require_valid, with_fallback_if_needed
from jaxreg._core.validity import all_valid
from jaxreg._data.labels import reads_labels
from jaxreg._data.moments import Moments
from jaxreg._glasso.advice import graph_advice, penalty_rules
from jaxreg._glasso.api import as_covariance, as_graph_settings, require_room_for_graphs
from jaxreg._glasso.fit import COST_OF_A_GRAPH, GraphSettings, fit_graph, symmetric_part
from jaxreg._glasso.result import PrecisionFit

# The default grid.
N_LAMS, _MIN_RATIO = 30, 0.01


def glasso_lams(
    cov: ArrayLike | Moments, *, n_lams: int = N_LAMS, min_ratio: ArrayLike = _MIN_RATIO
) -> Array:
    """A falling geometric grid of penalties, from the least that gives a graph with no edges.

    That penalty is the largest |Sᵢⱼ| off the diagonal, so the grid of a diagonal S is all zeros.

    Args:
        cov: S, symmetric, shape (p, p), or `Moments`.
        n_lams: How many penalties (static).
        min_ratio: The last penalty over the first, in (0, 1].

    Returns:
        The penalties, shape (n_lams,); NaN under `jit` if the input is invalid.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.glasso_lams([[2.0, -0.5], [-0.5, 1.0]], n_lams=3))
        [0.5   0.05  0.005]
    """
    matrix = as_covariance(cov)
    ratio = as_parameter("min_ratio", min_ratio, matrix.dtype)
    n_lams = as_static_count("n_lams", n_lams)
    require_valid("glasso_lams", cov=matrix, min_ratio=ratio)
    return _grid(matrix, ratio, n_lams=n_lams)


@reads_labels
def glasso_path(
    cov: ArrayLike | Moments,
    lams: ArrayLike | None = None,
    *,
    penalize_diagonal: bool = True,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> PrecisionFit:
    """Fit `glasso` at each penalty of a grid.

    Each fit has its own certificate and status, and is differentiable in `cov` and `lams`.

    Args:
        cov: S, symmetric, shape (p, p), or `Moments`.
        lams: Penalties, shape (m,), in any order. By default those of `glasso_lams`.
        penalize_diagonal: Whether the penalty covers the diagonal of Θ. Static.
        tol: The bound on each `info.error`; by default 1e-8, or 5e-4 in float32.
        max_iter: The most iterations for each penalty; by default 1000.

    Returns:
        A `PrecisionFit` whose fields have a leading axis of length m, in the order of `lams`.
        Its `lam` holds the penalties.

    Examples:
        >>> import jaxreg
        >>> cov = [[1.0, 0.5, 0.1], [0.5, 1.0, 0.3], [0.1, 0.3, 1.0]]
        >>> print(jaxreg.glasso_path(cov, [0.6, 0.4, 0.2]).n_edges)
        [0 1 2]
    """
    matrix = as_covariance(cov)
    settings = as_graph_settings(penalize_diagonal, tol, max_iter, matrix.dtype)
    given = None if lams is None else as_parameter("lams", lams, matrix.dtype, (None,))
    n_lams = N_LAMS if given is None else len(given)
    require_room_for_graphs("glasso_path", len(matrix), 2 * n_lams, "lams")
    return checked(
        "glasso_path",
        lambda: with_fallback_if_needed(_fit_path, matrix, given, settings),
        graph_advice(settings, matrix.dtype, "the smallest of lams"),
        penalty_rules(settings),
        cov=matrix,
        lams=given,
        tol=settings.tol,
        max_iter=settings.max_iter,
    )


def default_graph_grid(cov: Array) -> Array:
    """The default of `glasso_lams`, for a covariance that is checked elsewhere."""
    return _grid(cov, as_parameter("min_ratio", _MIN_RATIO, cov.dtype), n_lams=N_LAMS)


@iterative_core(lambda _, lams, *__, **___: cost_of_graphs(lams))
def _fit_path(
    cov: Array, lams: Array | None, settings: GraphSettings, *, fallback: bool
) -> PrecisionFit:
    def fit(lam: Array) -> PrecisionFit:
        return fit_graph(cov, lam, settings, method="glasso", fallback=fallback)

    return map_in_groups(fit, default_graph_grid(cov) if lams is None else lams, 1)


def cost_of_graphs(lams: Array | None) -> float:
    """That of a path, as `iterative_core` counts it."""
    return COST_OF_A_GRAPH * (N_LAMS if lams is None else len(lams))


@core
def _grid(cov: Array, min_ratio: Array, *, n_lams: int) -> Array:
    largest = jnp.where(jnp.eye(len(cov), dtype=bool), 0, jnp.abs(symmetric_part(cov))).max()
    lams = largest * min_ratio ** jnp.linspace(0, 1, n_lams, dtype=cov.dtype)
    return nan_where(~all_valid(cov=cov, min_ratio=min_ratio), lams, (cov, min_ratio))
