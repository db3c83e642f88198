"""The user's data as a pytree of arrays that share their rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.arguments import as_floats, as_host_array
from jaxreg._data.labels import warn_if_indexes_differ


def as_rows(data: Any) -> tuple[Any, int]:
    """`data` with array leaves, and the number of rows that they share."""
    leaves = jax.tree.leaves_with_path(data, is_leaf=lambda node: hasattr(node, "shape"))
    warn_if_indexes_differ({f"data{jax.tree_util.keystr(path)}": x for path, x in leaves})

    def is_list_of_numbers(node: Any) -> bool:
        return isinstance(node, list) and all(map(np.isscalar, jax.tree.leaves(node)))

    data = jax.tree.map(_as_array, data, is_leaf=is_list_of_numbers)
    shapes = [leaf.shape for leaf in jax.tree.leaves(data)]
    lengths = {shape[0] if shape else 0 for shape in shapes}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(f"data must hold arrays with the same, non-zero, number of rows: {shapes}")
    return data, lengths.pop()


def _as_array(leaf: Any) -> Any:
    """Integers and booleans keep their type, as they may be labels, unless JAX would wrap them."""
    if isinstance(leaf, Array):
        return leaf
    host = as_host_array("data", leaf)
    if host.dtype.kind in "biu":
        narrowed = np.asarray(host, jax.dtypes.canonicalize_dtype(host.dtype))
        if np.array_equal(narrowed, host):
            return narrowed
    return as_floats(data=leaf)[0]


def take_rows(data: Any, rows: Array) -> Any:
    """The same rows of every array in `data`."""
    return jax.tree.map(lambda leaf: jnp.take(leaf, rows, axis=0, mode="clip"), data)
