"""Run a function for each of many indices: in batches, across devices, or with a progress bar."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxreg._core.arguments import as_static_count, require_affordable, require_option
from jaxreg._core.batching import map_in_groups
from jaxreg._core.factorisations import could_hang_in_a_batch
from jaxreg._core.results import is_plain
from jaxreg._core.tracing import largest_array, trace
from jaxreg._resampling.program_cache import cached_program
from jaxreg._resampling.progress import in_steps

_AXIS = "replicates"
# Bytes in a batch's largest array, and lanes in a batch. A CPU is fastest while a batch stays in
# its cache; an accelerator needs many lanes to be busy.
_CPU_LIMITS = (2**21, 256)
_ACCELERATOR_LIMITS = (2**28, 16384)
# Up to this many lanes, a CPU gains too little from a batch to repay its longer program.
_FEW_LANES = 10
# A progress bar moves at least this often. Ctrl-C takes effect between its steps, so on a CPU a
# step holds few lanes for each device.
_PROGRESS_STEPS = 100
_CPU_LANES_IN_A_STEP = 32

_NEEDED_A_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)
_HOW_FN_IS_CALLED = (
    "It is called with placeholders for arrays, which have shapes but no values or labels. So it "
    "may use jaxreg and jax.numpy, but not scikit-learn, jaxreg.sklearn, pandas or NumPy, and it "
    "may not branch on the data. For such a model, loop in Python; make_folds gives the folds."
)


class Calls(NamedTuple):
    """The calls `fn(*arguments(shared, i))` for each i of `indices`, all of one shape."""

    fn: Callable[..., Any]
    arguments: Callable[[Any, Array], tuple[Any, ...]]
    shared: Any
    indices: np.ndarray


class Plan(NamedTuple):
    """How to run: at most how many lanes at once, on which devices, and whether to show a bar."""

    batch_size: int | None
    mesh: Mesh | None
    platform: str
    progress: bool


def as_plan(batch_size: int | None, devices: Sequence[Any] | None, progress: bool) -> Plan:
    """Check the options that every resampling function takes."""
    if batch_size is not None:
        batch_size = as_static_count("batch_size", batch_size)
    require_option("progress", progress, (True, False))
    mesh = _as_mesh(devices)
    platform = jax.default_backend() if mesh is None else mesh.devices[0].platform
    return Plan(batch_size, mesh, platform, bool(progress))


def run(groups: Sequence[Calls], plan: Plan, combine: Callable[[list[Any]], Any]) -> Any:
    """Stack each group's results on a leading axis, and `combine` the list of those stacks."""
    groups = [group._replace(fn=_explaining_failures(group.fn)) for group in groups]
    if plan.mesh is None or jax.sharding.get_abstract_mesh().empty:
        return _run(groups, plan, combine)
    # The user has set a mesh, and `shard_map` would insist on that one. Ours can stand in for it,
    # unless the function reads arrays that JAX has tied to theirs. Then theirs stays in charge.
    if is_plain([group.shared for group in groups]):
        theirs, ours = _everywhere(jax.sharding.get_mesh()), _everywhere(plan.mesh)
        with jax.set_mesh(plan.mesh), contextlib.suppress(NotImplementedError):
            moved = [group._replace(shared=jax.device_put(group.shared, ours)) for group in groups]
            return jax.device_put(_run(moved, plan, combine), theirs)
    return _run(groups, plan._replace(mesh=None), combine)


def map_with_progress(fn: Callable[[Array], Any], items: Array) -> Any:
    """Stack `fn(item)` along axis 0 of `items`, one at a time. A plain call shows a bar."""
    indices = np.arange(len(items), dtype=np.int32)
    calls = Calls(fn, lambda items, i: (jnp.asarray(items)[i],), items, indices)
    return run([calls], as_plan(1, None, progress=True), lambda stacks: stacks[0])


def _explaining_failures(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Say why a function that works on NumPy arrays or frames fails on placeholders."""

    def explained(*args: Any) -> Any:
        try:
            return fn(*args)
        except _NEEDED_A_VALUE as error:
            raise TypeError(f"fn cannot be traced by JAX. {_HOW_FN_IS_CALLED}") from error
        except Exception as error:
            # Other libraries refuse a placeholder in words of their own.
            error.add_note(f"This was raised while JAX traced fn. {_HOW_FN_IS_CALLED}")
            raise

    return explained


def _run(groups: Sequence[Calls], plan: Plan, combine: Callable[[list[Any]], Any]) -> Any:
    if plan.progress and is_plain(()):
        size = _step_size(groups, plan)
        programs, are_concrete = zip(
            *(_step_program(calls, size, plan) for calls in groups), strict=True
        )
        # A function that reads a traced value is part of a program, and cannot report as it goes.
        if all(are_concrete):
            return combine(in_steps(programs, [calls.indices for calls in groups], size))

    def everything() -> Any:
        return combine([_stack(group, jnp.asarray(group.indices), plan) for group in groups])

    program, _ = cached_program(everything, sharding=_everywhere(plan.mesh))
    return program()


def _stack(calls: Calls, indices: Array, plan: Plan) -> Any:
    def in_batches(indices: Array) -> Any:
        example = calls.arguments(calls.shared, indices[0])
        fn, constants = trace(calls.fn, *example)
        given = (x.size * x.dtype.itemsize for x in jax.tree.leaves(example))
        largest = max(1, largest_array(fn.jaxpr), *given)
        most_bytes, most_lanes = _CPU_LIMITS if plan.platform == "cpu" else _ACCELERATOR_LIMITS
        most = max(1, min(most_lanes, most_bytes // largest))
        is_few = plan.platform == "cpu" and len(indices) <= _FEW_LANES
        most = plan.batch_size or (1 if is_few else most)
        has_cpu_devices = plan.platform == "cpu" and plan.mesh is not None and plan.mesh.size > 1
        if has_cpu_devices and could_hang_in_a_batch(fn.jaxpr):
            most = 1  # A batch on every CPU device at once would leave no thread to run them.
        return map_in_groups(
            lambda i: fn(constants, *calls.arguments(calls.shared, i)), indices, most
        )

    stack = in_batches(indices) if plan.mesh is None else _across(plan.mesh, in_batches, indices)
    for leaf in jax.tree.leaves(stack):
        shape = (len(calls.indices), *leaf.shape[1:])
        require_affordable("the stacked results", shape, "let fn return a summary, or run fewer")
    return stack


def _across(mesh: Mesh, run_part: Callable[[Array], Any], indices: Array) -> Any:
    def on_one_device(indices: Array) -> Any:
        # The padding repeats a real lane, so it cannot put NaN into a gradient.
        parts = jnp.pad(indices, (0, -len(indices) % mesh.size), mode="edge").reshape(mesh.size, -1)
        gathered = lax.all_gather(run_part(parts[lax.axis_index(_AXIS)]), _AXIS)
        return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[: len(indices)], gathered)

    # With check_vma, any loop in the user's function that starts from a constant would fail.
    whole = PartitionSpec()
    return jax.shard_map(
        on_one_device, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False
    )(indices)


def _step_size(groups: Sequence[Calls], plan: Plan) -> int:
    """How many calls to make between two moves of the progress bar."""
    size = math.ceil(sum(len(calls.indices) for calls in groups) / _PROGRESS_STEPS)
    if plan.platform == "cpu":
        size = min(size, _CPU_LANES_IN_A_STEP)
    return size if plan.mesh is None else size * plan.mesh.size


def _step_program(calls: Calls, size: int, plan: Plan) -> tuple[Callable[..., Any], bool]:
    """A program that makes the calls for any `size` indices, and whether it reads no tracer."""
    return cached_program(
        lambda indices: _stack(calls, indices, plan),
        np.zeros(size, np.int32),
        sharding=_everywhere(plan.mesh),
    )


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


def _everywhere(mesh: Mesh | None) -> NamedSharding | None:
    return None if mesh is None else NamedSharding(mesh, PartitionSpec())
