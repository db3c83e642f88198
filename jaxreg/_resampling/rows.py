"""The user's data as a pytree of arrays that share their rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.arguments import as_floats, as_host_array
from jaxreg._core.frames import column_at, is_frame, warn_of_categories
from jaxreg._core.reporting import LabelWarning, RoundingWarning, warn
from jaxreg._core.results import is_concrete
from jaxreg._data.labels import as_codes, warn_if_indexes_differ


def as_rows(data: Any, **by_row: Any) -> tuple[Any, int]:
    """`data` with array leaves, and the number of rows that they share.

    `by_row` holds the call's other arguments with an entry for each row, to compare their indexes.
    """

    def is_list_of_numbers(node: Any) -> bool:
        return isinstance(node, list) and all(map(np.isscalar, jax.tree.leaves(node)))

    paths_and_leaves, structure = jax.tree.flatten_with_path(data, is_leaf=is_list_of_numbers)
    leaves = [(f"data{jax.tree_util.keystr(path)}", leaf) for path, leaf in paths_and_leaves]
    warn_if_indexes_differ(dict(leaves) | by_row)
    data = jax.tree.unflatten(structure, [_as_array(name, leaf) for name, leaf in leaves])
    shapes = [leaf.shape for leaf in jax.tree.leaves(data)]
    lengths = {shape[0] if shape else 0 for shape in shapes}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(f"data must hold arrays with the same, non-zero, number of rows: {shapes}")
    return data, lengths.pop()


def _as_array(name: str, leaf: Any) -> Any:
    """Integers and booleans keep their type, as they may be labels, unless JAX would wrap them."""
    if isinstance(leaf, Array):
        return leaf
    host = as_host_array(name, leaf)
    if is_frame(leaf):  # A categorical series may be there to label clusters.
        warn_of_categories(name, leaf)
    if host.dtype.kind in "biu":
        narrowed = np.asarray(host, jax.dtypes.canonicalize_dtype(host.dtype))
        if np.array_equal(narrowed, host):
            return narrowed
    (rounded,) = as_floats(**{name: host})
    _warn_if_ids_merge(name, leaf if is_frame(leaf) else np.asarray(leaf), rounded)
    return rounded


def _warn_if_ids_merge(name: str, given: Any, rounded: np.ndarray) -> None:
    """Whole numbers may be labels, which must stay distinct however little they are moved."""
    if rounded.ndim not in (1, 2) or rounded.size == 0:
        return
    table = rounded.reshape(len(rounded), -1)
    exact_up_to = 2 / np.finfo(table.dtype).eps
    for j in np.flatnonzero((np.abs(table) >= exact_up_to).any(axis=0)).tolist():
        column = column_at(given, j) if rounded.ndim == 2 else given
        before, after = len(np.unique(column)), len(np.unique(table[:, j]))
        if after < before and not (abs(np.modf(column.astype(float))[0]) > 0).any():
            where = f"column {j} of {name}" if rounded.ndim == 2 else name
            warn(
                f"rounding to {table.dtype} turns the {before} distinct whole numbers in {where} "
                f"into {after}. If they are labels, such as ids of clusters, number them from 0 "
                "first, as pandas.factorize does",
                RoundingWarning,
            )
            return


def as_strata(labels: Any, n_rows: int) -> Any:
    """Number the strata from 0, and warn if they look like a measurement and not like classes."""
    codes = as_codes("strata", labels, n_rows)
    if is_concrete(codes) and (alone := (np.bincount(codes) == 1).sum()) > n_rows / 2:
        warn(
            f"{alone} of the {n_rows} rows are alone in their stratum, so little is left to "
            "chance. If strata is a measurement, cut it into a few bins first, as pandas.qcut does",
            LabelWarning,
        )
    return codes


def take_rows(data: Any, rows: Array) -> Any:
    """The same rows of every array in `data`."""
    return jax.tree.map(lambda leaf: jnp.take(leaf, rows, axis=0, mode="clip"), data)
