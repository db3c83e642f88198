"""Run a function over random keys, resamples or folds, in batches and across devices."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxreg._core.arguments import as_floats, as_static_count
from jaxreg._core.reporting import report_lanes
from jaxreg._resampling.program_cache import largest_array_bytes, run_compiled

T = TypeVar("T")

_AXIS = "replicates"
# Bytes in a batch's largest array, and lanes in a batch. A CPU is fastest while a batch stays in
# its cache; an accelerator needs many lanes to be busy.
_CPU_LIMITS = (2**21, 256)
_ACCELERATOR_LIMITS = (2**28, 16384)


def replicate(
    key: Array,
    fn: Callable[[Array], T],
    n_replicates: int,
    *,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
) -> T:
    """Stack `fn(key_i)` for i below `n_replicates`, where `key_i = jax.random.fold_in(key, i)`.

    The draws do not depend on `batch_size`, `devices` or the number of replicates. A failed fit
    spoils no other: a plain call warns once, with a count of the fits that are not OK.

    Args:
        key: A random key.
        fn: A JAX function of a key that returns any pytree of arrays.
        n_replicates: Static. The length of the leading axis of every result.
        batch_size: Static. At most so many replicates run at once on each device. `None` chooses
            from the size of the arrays that `fn` builds. Several CPU devices run one each.
        devices: Static. Devices that share the replicates, such as `jax.devices()`; each receives
            the whole result. `None` stays on one. In nested calls only the outermost shards.

    Example:
        >>> import jax, jaxreg
        >>> jaxreg.replicate(jax.random.key(0), lambda k: jax.random.normal(k, (2,)), 5).shape
        (5, 2)
    """
    _require_key(key)
    count = as_static_count("n_replicates", n_replicates)
    lanes = [(lambda i: fn(jax.random.fold_in(key, i)), range(count))]
    return report_lanes(_run(lanes, batch_size, devices), "replicate")


def bootstrap(
    key: Array,
    fn: Callable[[Any], T],
    data: Any,
    n_replicates: int,
    *,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
) -> T:
    """Stack `fn(resampled)` over resamples of the rows of `data`, drawn with replacement.

    Args:
        key: A random key.
        fn: A JAX function of something shaped like `data`.
        data: An array, or a pytree of arrays such as `(X, y)`, with rows along axis 0.
        n_replicates: Static. The length of the leading axis of every result.
        batch_size: Static. As in `replicate`.
        devices: Static. As in `replicate`.

    Example:
        >>> import jax, jaxreg
        >>> jaxreg.bootstrap(jax.random.key(0), lambda x: x.mean(), [1.0, 2.0, 4.0], 100).shape
        (100,)
    """
    _require_key(key)
    count = as_static_count("n_replicates", n_replicates)
    data, n = _as_rows(data)

    def on_resample(i: Array) -> T:
        rows = jax.random.randint(jax.random.fold_in(key, i), (n,), 0, n, jnp.int32)
        return fn(_take(data, rows))

    return report_lanes(_run([(on_resample, range(count))], batch_size, devices), "bootstrap")


def cross_validate(
    key: Array | None,
    fn: Callable[[Any, Any], T],
    data: Any,
    n_folds: int,
    *,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
) -> T:
    """Stack `fn(train, test)` over folds. Each row is in exactly one test set.

    Both sets are real subsets of the rows, in their original order. The first `n % n_folds` folds
    hold one more row than the others.

    Args:
        key: A random key that assigns rows to folds, or `None` for contiguous folds.
        fn: A JAX function of two things like `data`. The shapes that it returns may not depend
            on the size of the fold.
        data: An array, or a pytree of arrays such as `(X, y)`, with rows along axis 0.
        n_folds: Static. From 2 to the number of rows.
        batch_size: Static. As in `replicate`.
        devices: Static. As in `replicate`.

    Example:
        >>> import jaxreg
        >>> print(jaxreg.cross_validate(None, lambda train, test: test.sum(), [1, 2, 3, 4, 5], 2))
        [6 9]
    """
    if key is not None:
        _require_key(key)
    data, n = _as_rows(data)
    n_folds = as_static_count("n_folds", n_folds, least=2, most=n)

    def on_fold(n_test: int, fold: Array) -> T:
        held_out = fold_of_each_row(key, n, n_folds) == fold
        train, test = (
            jnp.flatnonzero(~held_out, size=n - n_test),
            jnp.flatnonzero(held_out, size=n_test),
        )
        return fn(_take(data, train), _take(data, test))

    size, n_larger = divmod(n, n_folds)
    groups = [(size + 1, range(n_larger)), (size, range(n_larger, n_folds))]
    lanes = [(functools.partial(on_fold, n_test), folds) for n_test, folds in groups if folds]
    return report_lanes(_run(lanes, batch_size, devices), "cross_validate")


def fold_of_each_row(key: Array | None, n: int, n_folds: int) -> Array:
    """The fold whose test set holds each row, as int32 of shape (n,)."""
    size, n_larger = divmod(n, n_folds)
    rows = jnp.arange(n, dtype=jnp.int32)
    folds = jnp.maximum(rows // (size + 1), (rows - n_larger) // size)
    return folds if key is None else jax.random.permutation(key, folds)


def _require_key(key: Any) -> None:
    if not isinstance(key, Array | np.ndarray):
        raise TypeError(f"key must be a random key such as jax.random.key(0), not {key!r}")


def _as_rows(data: Any) -> tuple[Any, int]:
    """`data` with array leaves, and the number of rows that they share."""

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
    host = np.asanyarray(leaf)
    if host.dtype.kind in "biu" and not np.ma.is_masked(host):
        narrowed = np.asarray(host, jax.dtypes.canonicalize_dtype(host.dtype))
        if np.array_equal(narrowed, host):
            return narrowed
    return as_floats(data=leaf)[0]


def _take(data: Any, rows: Array) -> Any:
    return jax.tree.map(lambda leaf: jnp.take(leaf, rows, axis=0, mode="clip"), data)


def _run(
    groups: Sequence[tuple[Callable[[Array], T], range]],
    batch_size: int | None,
    devices: Sequence[Any] | None,
) -> T:
    """Stack `lane(i)` for each i of each (lane, indices) group, in one compiled program."""
    if batch_size is not None:
        batch_size = as_static_count("batch_size", batch_size)
    mesh = _as_mesh(devices)
    platform = jax.default_backend() if mesh is None else mesh.devices[0].platform
    if platform == "cpu" and mesh is not None and len(mesh.local_devices) > 1:
        # CPU devices share one pool of threads, and jaxlib's batched factorisations block a thread
        # while they wait for others: on all devices at once they hang.
        batch_size = 1

    def stack(lane: Callable[[Array], T], indices: range) -> T:
        def in_batches(share: Array) -> T:
            most = batch_size or _affordable_batch(lane, share[0], platform)
            return _map_in_batches(lane, share, most)

        every = jnp.arange(indices.start, indices.stop, dtype=jnp.int32)
        return in_batches(every) if mesh is None else _across(mesh, in_batches, every)

    everywhere = None if mesh is None else NamedSharding(mesh, PartitionSpec())
    return run_compiled(lambda: _concatenate([stack(*group) for group in groups]), everywhere)


def _as_mesh(devices: Sequence[Any] | None) -> Mesh | None:
    if devices is None:
        return None
    listed = list(devices) if isinstance(devices, Sequence | np.ndarray) else []
    if not listed or not all(isinstance(device, jax.Device) for device in listed):
        raise TypeError(f"devices must be a list of devices such as jax.devices(), not {devices!r}")
    if len(set(listed)) < len(listed):
        raise ValueError("devices must not name a device twice")
    already_sharded = jax.sharding.get_abstract_mesh().manual_axes
    return None if already_sharded else Mesh(np.array(listed), (_AXIS,))


def _affordable_batch(lane: Callable[[Array], Any], index: Array, platform: str) -> int:
    most_bytes, most_lanes = _CPU_LIMITS if platform == "cpu" else _ACCELERATOR_LIMITS
    return max(1, min(most_lanes, most_bytes // max(1, largest_array_bytes(lane, index))))


def _map_in_batches(lane: Callable[[Array], T], indices: Array, most: int) -> T:
    if most == 1:  # Without vmap, a cond in the lane runs only the branch that it needs.
        return lax.map(lane, indices)
    if len(indices) <= most:
        return jax.vmap(lane)(indices)
    batches = lax.map(jax.vmap(lane), _split_evenly(indices, math.ceil(len(indices) / most)))
    return _join(batches, len(indices))


def _across(mesh: Mesh, run_share: Callable[[Array], T], indices: Array) -> T:
    def on_one_device() -> T:
        share = _split_evenly(indices, mesh.size)[lax.axis_index(_AXIS)]
        return _join(lax.all_gather(run_share(share), _AXIS), len(indices))

    # With check_vma, any loop in the user's function that starts from a constant would fail.
    return jax.shard_map(
        on_one_device, mesh=mesh, in_specs=(), out_specs=PartitionSpec(), check_vma=False
    )()


def _split_evenly(indices: Array, n_parts: int) -> Array:
    """Equal parts. The padding repeats a real lane, so it cannot put NaN into a gradient."""
    return jnp.pad(indices, (0, -len(indices) % n_parts), mode="edge").reshape(n_parts, -1)


def _join(parts: T, count: int) -> T:
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[:count], parts)


def _concatenate(groups: list[T]) -> T:
    layouts = [jax.tree.flatten(jax.tree.map(lambda x: x.shape[1:], group)) for group in groups]
    if layouts[0] != layouts[-1]:
        raise ValueError(
            "the shapes that fn returns may not depend on the fold's size; "
            "return a summary such as the mean error"
        )
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *groups)
