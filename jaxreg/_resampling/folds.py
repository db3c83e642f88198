"""Assign rows to the folds of a cross-validation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import (
    as_static_count,
    as_traced_count,
    require_affordable,
    require_key,
    require_shape,
)
from jaxreg._core.compiling import core
from jaxreg._core.frames import single_column
from jaxreg._core.reporting import warn
from jaxreg._core.results import is_concrete
from jaxreg._data.labels import as_codes, warn_if_indexes_differ
from jaxreg._resampling.rows import as_strata
from jaxreg._resampling.shuffling import shuffled

DEFAULT_N_FOLDS = 5


def make_folds(
    key: Array | None,
    n_rows: int,
    n_folds: int,
    *,
    strata: Any = None,
    clusters: Any = None,
) -> Array:
    """Each row's fold, to pass as `folds=` to any function that cross-validates.

    With neither `strata` nor `clusters`, these are the folds that those functions draw from `key`.

    Args:
        key: A random key, or None to keep neighbouring rows together: the folds are then
            contiguous, within each stratum if there are strata. Clusters are placed in turn.
        n_rows: How many rows there are (static).
        n_folds: How many folds, at least 2 (static).
        strata: A label for each row, such as its class. Each stratum is spread evenly over the
            folds, as far as the clusters allow.
        clusters: A label for each row, such as its patient. A cluster stays in one fold.

    Returns:
        Integers from 0 to `n_folds` − 1, shape (n_rows,).

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.make_folds(None, 6, 2, strata=["a", "a", "a", "a", "b", "b"]))
        [0 0 1 1 0 1]
    """
    require_key(key, optional=True)
    n_rows = as_static_count("n_rows", n_rows, least=2)
    n_folds = as_static_count("n_folds", n_folds, least=2, most=n_rows)
    warn_if_indexes_differ({"strata": strata, "clusters": clusters})
    strata = None if strata is None else as_strata(strata, n_rows)
    if clusters is not None:
        return _clustered(key, as_codes("clusters", clusters, n_rows), strata, n_folds)
    if strata is not None:
        return jnp.asarray(_stratified(key, strata, n_folds))
    return jax.device_put(fold_of_each_row(key, n_rows, n_folds))


def as_folds(
    key: Array | None,
    n_rows: int,
    n_folds: int | None,
    folds: ArrayLike | None,
    *,
    strata: Any = None,
) -> tuple[Any, int]:
    """Each row's fold, and the number of folds.

    In a plain call the folds are a NumPy array, and a new number of rows compiles nothing. Given
    folds that are traced cannot be counted or checked here: see `folds_are_valid`.
    """
    require_key(key, optional=True)
    if folds is not None and is_concrete(folds):
        given = _as_given_folds(folds, n_rows)
        return given, _count_given_folds(given, n_folds)
    n_folds = DEFAULT_N_FOLDS if n_folds is None else n_folds
    n_folds = as_static_count("n_folds", n_folds, least=2, most=n_rows)
    if folds is not None:
        return as_traced_count("folds", folds, (n_rows,)), n_folds
    if strata is not None:
        return _stratified(key, as_codes("strata", strata, n_rows), n_folds), n_folds
    return fold_of_each_row(key, n_rows, n_folds), n_folds


def _as_given_folds(folds: ArrayLike, n_rows: int) -> np.ndarray:
    given = np.asarray(single_column(folds))
    require_shape("folds", given, (n_rows,), several="make one call for each column")
    given = np.asarray(as_traced_count("folds", given, (n_rows,)))
    used = np.unique(given)
    if len(used) < 2 or not np.array_equal(used, np.arange(len(used))):
        raise ValueError(
            "folds must number two or more folds from 0, with none empty, but it holds "
            f"{np.array2string(used, threshold=8)}; subtract 1 from folds that R numbered"
        )
    return given


def _count_given_folds(folds: np.ndarray, n_folds: int | None) -> int:
    count = int(folds.max()) + 1
    if n_folds is not None and as_static_count("n_folds", n_folds) != count:
        conflict = f"folds has {count} folds, but n_folds is {n_folds}"
        if n_folds != DEFAULT_N_FOLDS:
            raise ValueError(conflict)
        # Programs that spell out the usual number beside their own folds must keep running.
        warn(f"{conflict}; the {count} given folds are used, so leave n_folds out", UserWarning)
    return count


def folds_are_valid(folds: Array, n_folds: int) -> Array:
    """Whether traced folds lie in their range."""
    return ((folds >= 0) & (folds < n_folds)).all()


def fold_of_each_row(key: Array | None, n: int, n_folds: int) -> Any:
    """Folds whose sizes differ by at most one, the larger first; int32 of shape (n,)."""
    size, n_larger = divmod(n, n_folds)
    rows = np.arange(n, dtype=np.int32)
    return shuffled(key, np.maximum(rows // (size + 1), (rows - n_larger) // size))


def _stratified(key: Array | None, strata: Any, n_folds: int) -> Any:
    """Shuffle, sort by stratum, and deal the rows out like cards.

    Without a key each fold gets as many rows of each stratum, but they are neighbours. Dealt out in
    their order, rows that resemble their neighbours would make noise look predictive.
    """
    rows = np.arange(len(strata), dtype=np.int32)
    order, dealt = shuffled(key, rows), rows % n_folds
    xp: Any = np if isinstance(order, np.ndarray) and isinstance(strata, np.ndarray) else jnp
    strata, dealt = xp.asarray(strata), xp.asarray(dealt)
    order = xp.asarray(order)[xp.argsort(strata[order], stable=True)]
    if key is None:
        dealt = dealt[xp.lexsort((dealt, strata[order]))]
    return dealt[xp.argsort(order)]


def _clustered(key: Array | None, clusters: Any, strata: Any, n_folds: int) -> Array:
    n_rows = n_clusters = len(clusters)
    if is_concrete(clusters):
        n_clusters = int(clusters.max()) + 1
        if n_clusters < n_folds:
            raise ValueError(f"{n_clusters} clusters cannot fill n_folds = {n_folds} folds")
    if not is_concrete(strata):
        raise TypeError("together with clusters, strata must be concrete, not traced")
    strata = np.zeros(n_rows, np.int32) if strata is None else strata
    n_strata = int(strata.max()) + 1
    require_affordable(
        "the counts and fractions of each stratum in each cluster",
        (2, n_clusters, n_strata),
        "cut or pool the strata into a few",
    )
    order = shuffled(key, np.arange(n_clusters, dtype=np.int32))
    return _fill_evenly(order, clusters, strata, n_folds=n_folds, n_strata=n_strata)


@core
def _fill_evenly(
    order: Array, clusters: Array, strata: Array, *, n_folds: int, n_strata: int
) -> Array:
    """Put each cluster in turn into the fold that has least of the strata that it holds.

    `fractions` has each cluster's share of each stratum, and `held` each fold's share so far. Of
    folds that are equally crowded, the emptiest is taken.
    """
    counts = jnp.zeros((len(order), n_strata), jnp.float32).at[clusters, strata].add(1)
    fractions = counts / counts.sum(axis=0, keepdims=True)
    # Clusters that are large for a fold go first, while the others can still even things out.
    is_large = fractions.max(axis=1) * n_folds > 1 / 2
    order = order[jnp.argsort(~is_large[order], stable=True)]

    def place(held: Array, cluster: Array) -> tuple[Array, Array]:
        crowding = held @ fractions[cluster]
        fold = jnp.argmin(jnp.where(crowding == crowding.min(), held.sum(axis=1), jnp.inf))
        return held.at[fold].add(fractions[cluster]), fold.astype(jnp.int32)

    _, folds = lax.scan(place, jnp.zeros((n_folds, n_strata), jnp.float32), order)
    return jnp.zeros_like(folds).at[order].set(folds)[clusters]
