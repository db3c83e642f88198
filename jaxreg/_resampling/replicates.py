"""Run a function over random keys, or over resamples of the rows."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.arguments import as_static_count, require_affordable, require_key
from jaxreg._core.reporting import report_lanes
from jaxreg._data.labels import with_names_from
from jaxreg._resampling.rows import as_rows, as_strata, take_rows
from jaxreg._resampling.running import Calls, Plan, as_plan, run

T = TypeVar("T")


def replicate(
    key: Array,
    fn: Callable[[Array], T],
    n_replicates: int,
    *,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
) -> T:
    """Stack `fn(key_i)` for i below `n_replicates`, where `key_i = jax.random.fold_in(key, i)`.

    The draws do not depend on `batch_size`, `devices`, `progress` or the number of replicates. A
    failed fit spoils no other: a plain call warns of NaN in the result, and of the fits in it that
    are not OK. A fit that `fn` does not return cannot be checked, so return its `info` too.

    Args:
        key: A random key.
        fn: A JAX function of a key that returns any pytree of arrays.
        n_replicates: The length of the leading axis of every result (static).
        batch_size: At most so many replicates run at once on each device; by default as many as
            suit the size of the arrays that `fn` builds (static).
        devices: Devices that share the work, such as `jax.devices()`; each receives the whole
            result. None stays on one. In nested calls only the outermost shards (static).
        progress: Whether a plain call shows a progress bar, which needs tqdm, and can be ended by
            Ctrl-C. Inside `jit`, `vmap` or `grad` it does nothing.

    Examples:
        >>> import jax, jaxreg
        >>> jaxreg.replicate(jax.random.key(0), lambda k: jax.random.normal(k, (2,)), 5).shape
        (5, 2)
    """
    plan = as_plan(batch_size, devices, progress)
    return report_lanes(
        over_keys(key, fn, lambda key, _: (key,), None, n_replicates, plan),
        "replicate",
        "replicates",
    )


def bootstrap(
    key: Array,
    fn: Callable[[Any], T],
    data: Any,
    n_replicates: int,
    *,
    strata: Any = None,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
) -> T:
    """Stack `fn(resampled)` over resamples of the rows of `data`, drawn with replacement.

    Args:
        key: A random key.
        fn: A JAX function of something shaped like `data`.
        data: An array, or a pytree of arrays such as `(X, y)`, with rows along axis 0. A
            frame lends its names to the returned fits that have a variable for each of its columns.
        n_replicates: The length of the leading axis of every result (static).
        strata: A label for each row. Each row is then replaced by one from its own stratum, so
            that the strata keep their sizes.
        batch_size: At most so many replicates run at once on each device; by default as many as
            suit the size of the arrays that `fn` builds (static).
        devices: Devices that share the work, such as `jax.devices()`; each receives the whole
            result. None stays on one. In nested calls only the outermost shards (static).
        progress: Whether a plain call shows a progress bar, which needs tqdm, and can be ended by
            Ctrl-C. Inside `jit`, `vmap` or `grad` it does nothing.

    Examples:
        >>> import jax, jaxreg
        >>> jaxreg.bootstrap(jax.random.key(0), lambda x: x.mean(), [1.0, 2.0, 4.0], 100).shape
        (100,)
    """
    plan = as_plan(batch_size, devices, progress)
    arrays, n = as_rows(data, strata=strata)
    draw = _row_sampler(n, None if strata is None else as_strata(strata, n))
    fits = over_keys(
        key, fn, lambda key, data: (take_rows(data, draw(key)),), arrays, n_replicates, plan
    )
    return report_lanes(with_names_from(data, fits), "bootstrap", "replicates")


def over_keys(
    key: Array,
    fn: Callable[..., T],
    arguments: Callable[[Array, Any], tuple[Any, ...]],
    data: Any,
    n_replicates: int,
    plan: Plan,
) -> T:
    """Stack `fn(*arguments(key_i, data))`, and report nothing."""
    require_key(key)
    n_replicates = as_static_count("n_replicates", n_replicates)
    require_affordable("the stacked results", (n_replicates,), "lower n_replicates")
    indices = np.arange(n_replicates, dtype=np.int32)

    def for_replicate(shared: tuple[Array, Any], i: Array) -> tuple[Any, ...]:
        key, data = shared
        return arguments(jax.random.fold_in(key, i), data)

    return run([Calls(fn, for_replicate, (key, data), indices)], plan, lambda stacks: stacks[0])


def _row_sampler(n: int, strata: Any) -> Callable[[Array], Array]:
    if strata is None:
        return lambda key: jax.random.randint(key, (n,), 0, n, jnp.int32)
    xp = strata.__array_namespace__()
    order = xp.argsort(strata, stable=True)
    first, last = (
        xp.searchsorted(strata[order], strata, side).astype(np.int32) for side in ("left", "right")
    )
    return lambda key: jnp.asarray(order)[jax.random.randint(key, (n,), first, last, jnp.int32)]
