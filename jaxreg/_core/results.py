"""Result containers and the status that every fit carries."""

import dataclasses
import enum
import math
from collections.abc import Callable
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

T = TypeVar("T")


class Status(enum.IntEnum):
    """How a fit ended. `INVALID_INPUT` and `NO_SOLUTION` are failures, whose values are NaN."""

    OK = 0
    NOT_CONVERGED = 1
    INVALID_INPUT = 2
    RANK_DEFICIENT = 3
    NO_SOLUTION = 4
    EMPTY_COMPONENT = 5


MOST_SEVERE_FIRST = (
    Status.INVALID_INPUT,
    Status.NO_SOLUTION,
    Status.NOT_CONVERGED,
    Status.RANK_DEFICIENT,
    Status.EMPTY_COMPONENT,
)


def static() -> Any:
    """Declare a result field as part of the pytree's structure instead of a leaf."""
    return dataclasses.field(metadata={"static": True})


class Batchable:
    """A result that `vmap`, a path or a resampling function can stack along leading axes."""

    def __getitem__(self, index: Any) -> Self:
        """Pick fits from a batch, as NumPy picks entries from an array of the batch's shape."""
        shape = self._batch_shape()
        if not shape:
            raise TypeError(f"this {type(self).__name__} is one result, not a batch to index")
        positions = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        chosen = positions[index] if is_concrete(index) else jnp.asarray(positions)[index]
        if is_concrete(index) and all(isinstance(x, np.ndarray) for x in jax.tree.leaves(self)):
            return _pick(self, chosen, len(shape))
        if is_on_host(self, index):
            return jax.device_put(_pick(jax.tree.map(np.asarray, self), chosen, len(shape)))
        return jax.jit(_pick, static_argnums=2)(self, chosen, len(shape))

    def _batch_shape(self) -> tuple[int, ...]:
        """The shape of the status, or else of the field with the fewest axes."""
        if isinstance(info := getattr(self, "info", None), Info):
            return np.shape(info.status)
        return min(map(np.shape, jax.tree.leaves(self)), key=len)


def _pick(batch: T, positions: Any, n_axes: int) -> T:
    def from_leaf(leaf: Any) -> Any:
        return leaf.reshape(math.prod(leaf.shape[:n_axes]), *leaf.shape[n_axes:])[positions]

    return jax.tree.map(from_leaf, batch)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(static,))
def result(cls: type[T]) -> type[T]:
    """Make a class a frozen, keyword-only dataclass and a pytree that prints readably."""
    if "__repr__" not in vars(cls):
        cls.__repr__ = _describe_fields  # type: ignore[method-assign]
    cls = dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
    _register(cls)
    return cls


def _register(cls: Any) -> None:
    """Make a dataclass a pytree whose structure is equal to that of no other class.

    With `register_dataclass`, two classes with as many fields have equal structures. Now and then
    `jit` would then run a program that it had compiled for the other, such as another family's.
    """
    fields = dataclasses.fields(cls)
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]
    keys = [jax.tree_util.GetAttrKey(name) for name in traced]

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(node, name) for name in traced], tuple(getattr(node, n) for n in fixed)

    def flatten_with_keys(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, settings = flatten(node)
        return list(zip(keys, children, strict=True)), settings

    def unflatten(settings: tuple[Any, ...], children: Any) -> Any:
        return cls(**dict(zip(fixed + traced, (*settings, *children), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def is_concrete(tree: Any) -> bool:
    """Whether no leaf is being traced by `jit`, `vmap` or `grad`."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_plain(tree: Any) -> bool:
    """Whether a call with these arguments runs now, and is not part of a program being traced."""
    # Inside jit, even an operation on constants gives a tracer. This one compiles nothing.
    return is_concrete(tree) and is_concrete(jax.device_put(np.int32(0)))


def is_on_host(*arguments: Any) -> bool:
    """Whether this is a plain call whose arrays are on the host, or on the default CPU device."""
    placed = (leaf for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Array))
    return is_plain(arguments) and not any(
        leaf.committed or device.platform != "cpu" for leaf in placed for device in leaf.devices()
    )


def bookkeeping(function: Callable[..., T], *args: Any) -> T:
    """Call `function(xp, *args)`: in NumPy on the host, which compiles nothing, or else in JAX."""
    if not is_on_host(args):
        return function(jnp, *args)
    with np.errstate(all="ignore"):
        return jax.device_put(function(np, *jax.tree.map(np.asarray, args)))


def _is_readable(value: Any) -> bool:
    return isinstance(value, Array | np.ndarray) and is_concrete(value)


def _describe_value(value: Any) -> str:
    if not _is_readable(value):
        return repr(value)
    if value.ndim > 1 or value.size > 12:
        return f"{value.dtype}{list(value.shape)}"
    return np.array2string(np.asarray(value), precision=4, separator=", ", max_line_width=200)


def _describe_fields(self: Any) -> str:
    names = [field.name for field in dataclasses.fields(self) if not field.name.startswith("_")]
    lines = "".join(f"{name}={_describe_value(getattr(self, name))},\n" for name in names)
    indented = "".join(f"    {line}" for line in lines.splitlines(keepends=True))
    return f"{type(self).__name__}(\n{indented})"


@result
class Info(Batchable):
    """Diagnostics of a fit.

    Attributes:
        status: A `Status` code, as int32.
        n_iter: Iterations used; what counts as one depends on the solver.
        error: The unit-free optimality error, recomputed from the answer.
    """

    status: Array
    n_iter: Array
    error: Array

    @property
    def ok(self) -> Array:
        """Whether the status is `Status.OK`."""
        if not isinstance(self.status, Array):
            return self.status == Status.OK.value
        return bookkeeping(lambda _, status: status == Status.OK.value, self.status)

    def __repr__(self) -> str:
        status = _describe_value(self.status)
        if _is_readable(self.status) and self.status.dtype == np.int32:
            counts = count_statuses(self.status)
            status = ", ".join(
                f"{count} {code.name}" if self.status.ndim else code.name
                for code, count in counts.items()
            )
        n_iter, error = _describe_value(self.n_iter), _describe_value(self.error)
        return f"Info(status={status}, n_iter={n_iter}, error={error})"


def count_statuses(status: ArrayLike) -> dict[Status, int]:
    """How often each status occurs in a concrete array, the most severe first."""
    codes = np.asarray(status)
    counts = {code: int((codes == code).sum()) for code in (*MOST_SEVERE_FIRST, Status.OK)}
    return {code: count for code, count in counts.items() if count}


def make_info(
    *,
    error: Array,
    valid: ArrayLike,
    n_iter: ArrayLike = 0,
    converged: ArrayLike = True,
    solvable: ArrayLike = True,
    full_rank: ArrayLike = True,
    nonempty: ArrayLike = True,
) -> Info:
    """Diagnostics, shaped like `error`, whose status is the most severe condition that is unmet."""
    conditions = (valid, solvable, converged, full_rank, nonempty)
    status = jnp.zeros(error.shape, jnp.int32)
    for holds, code in reversed(list(zip(conditions, MOST_SEVERE_FIRST, strict=True))):
        status = jnp.where(jnp.broadcast_to(holds, error.shape), status, code.value)
    return Info(
        status=status,
        n_iter=jnp.broadcast_to(jnp.asarray(n_iter, jnp.int32), error.shape),
        error=jnp.where(has_failed(status), jnp.nan, jax.lax.stop_gradient(error)),
    )


def has_failed(status: Array) -> Array:
    """Whether a status means that there is no answer."""
    return (status == Status.INVALID_INPUT.value) | (status == Status.NO_SOLUTION.value)


def combine_infos(*infos: Info) -> Info:
    """One summary of several fits or batches: the most severe status, the largest error."""
    every = jax.tree.map(lambda *leaves: jnp.concatenate([x.ravel() for x in leaves]), *infos)
    valid, solvable, converged, full_rank, nonempty = (
        (every.status != code.value).all() for code in MOST_SEVERE_FIRST
    )
    return make_info(
        error=every.error.max(),
        n_iter=every.n_iter.max(),
        valid=valid,
        solvable=solvable,
        converged=converged,
        full_rank=full_rank,
        nonempty=nonempty,
    )
