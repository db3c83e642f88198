"""Run a function of a training set and a test set over the folds of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.reporting import report_lanes
from jaxreg._core.results import is_concrete
from jaxreg._data.labels import Named, with_names_from
from jaxreg._resampling.folds import as_folds, fold_of_each_row
from jaxreg._resampling.rows import as_rows, take_rows
from jaxreg._resampling.running import Calls, as_plan, run

T = TypeVar("T")


class _Split(NamedTuple):
    """Each row's fold, and the calls that run the folds: one group for each size of test set."""

    folds: Any
    sizes: list[int]
    groups: list[Calls]

    @property
    def place(self) -> np.ndarray:
        """Where each fold comes when the groups are laid end to end."""
        return np.argsort(np.concatenate([group.indices for group in self.groups]))


def cross_validate(
    key: Array | None,
    fn: Callable[[Any, Any], T],
    data: Any,
    n_folds: int | None = None,
    *,
    folds: ArrayLike | None = None,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
) -> T:
    """Stack `fn(train, test)` over folds. Each row is in exactly one test set.

    Both sets are real subsets of the rows, in their original order. Unless `folds` is given, the
    first `n % n_folds` folds hold one more row than the others. A plain call warns of NaN in the
    result, and of the fits in it that are not OK. A fit that `fn` does not return cannot be
    checked, so return its `info` beside its errors.

    Args:
        key: A random key that assigns rows to folds, or None for contiguous folds.
        fn: A JAX function of two things like `data`. The shapes that it returns may not depend
            on the size of the fold.
        data: An array, or a pytree of arrays such as `(X, y)`, with rows along axis 0. A
            frame lends its names to the returned fits that have a variable for each of its columns.
        n_folds: From 2 to the number of rows (static); by default 5, or as many as `folds` has.
        folds: Each row's fold, from 0, in place of the random split; see `make_folds`. It must be
            concrete. `fn` is compiled once for each size of fold.
        batch_size: At most so many folds run at once on each device; by default as many as
            suit the size of the arrays that `fn` builds (static).
        devices: Devices that share the work, such as `jax.devices()`; each receives the whole
            result. None stays on one. In nested calls only the outermost shards (static).
        progress: Whether a plain call shows a progress bar, which needs tqdm, and can be ended by
            Ctrl-C. Inside `jit`, `vmap` or `grad` it does nothing.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.cross_validate(None, lambda train, test: test.sum(), [1, 2, 3, 4, 5], 2))
        [6 9]
    """
    split = _split(key, fn, data, n_folds, folds)

    def in_order_of_folds(stacks: list[T]) -> T:
        stacks = _without_inner_folds(stacks)
        _require_one_layout(stacks, "return a summary such as the mean error, or use cross_predict")
        return take_rows(_concatenate(stacks), jnp.asarray(split.place))

    results = run(split.groups, as_plan(batch_size, devices, progress), in_order_of_folds)
    return report_lanes(with_names_from(data, results), "cross_validate", "folds")


def cross_predict(
    key: Array | None,
    fn: Callable[[Any, Any], T],
    data: Any,
    n_folds: int | None = None,
    *,
    folds: ArrayLike | None = None,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
) -> T:
    """Each row's prediction from a fit that has not seen its fold, in the order of the rows.

    A plain call warns if a prediction is NaN, as those of a failed fit are. It cannot see a fit
    that only stopped short, so let `fn` also return `info.ok` once for each test row.

    Args:
        key: A random key that assigns rows to folds, or None for contiguous folds.
        fn: `fn(train, test)` returns an array, or a pytree of arrays, with one entry along axis 0
            for each test row.
        data: An array, or a pytree of arrays such as `(X, y)`, with rows along axis 0.
        n_folds: From 2 to the number of rows (static); by default 5, or as many as `folds` has.
        folds: Each row's fold, from 0, in place of the random split; see `make_folds`. It must be
            concrete. `fn` is compiled once for each size of fold.
        batch_size: At most so many folds run at once on each device; by default as many as
            suit the size of the arrays that `fn` builds (static).
        devices: Devices that share the work, such as `jax.devices()`; each receives the whole
            result. None stays on one. In nested calls only the outermost shards (static).
        progress: Whether a plain call shows a progress bar, which needs tqdm, and can be ended by
            Ctrl-C. Inside `jit`, `vmap` or `grad` it does nothing.

    Returns:
        What `fn` returns, with one entry along axis 0 for each row of `data`.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.cross_predict(None, lambda train, test: test - train.sum(), [1, 2, 3], 2))
        [-2 -1  0]
    """
    split = _split(key, fn, data, n_folds, folds)

    def in_order_of_rows(stacks: list[T]) -> T:
        for size, stack in zip(split.sizes, stacks, strict=True):
            shapes = [leaf.shape[1:] for leaf in jax.tree.leaves(stack)]
            if any(shape[:1] != (size,) for shape in shapes):
                raise ValueError(
                    f"fn must return one entry along axis 0 for each of the {size} test rows, "
                    f"not shapes {shapes}; transpose the predictions of a path"
                )
        by_row = [jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), stack) for stack in stacks]
        _require_one_layout(by_row, "only axis 0 may follow the test rows")
        # The predictions come fold by fold, and within a fold in the order of its rows.
        row_of_prediction = jnp.argsort(jnp.asarray(split.place)[split.folds], stable=True)
        return take_rows(_concatenate(by_row), jnp.argsort(row_of_prediction))

    predictions = run(split.groups, as_plan(batch_size, devices, progress), in_order_of_rows)
    return report_lanes(predictions, "cross_predict", "rows")


def _split(
    key: Array | None, fn: Callable[..., Any], data: Any, n_folds: int | None, folds: Any
) -> _Split:
    data, n = as_rows(data, folds=folds)
    if not is_concrete(folds):
        raise TypeError(
            "folds decides the shapes of the training and test sets, so it must be concrete; "
            "make it outside jit, vmap and replicate"
        )
    is_drawn = folds is None
    folds, n_folds = as_folds(key, n, n_folds, folds)
    # The key may be traced, but shuffling leaves the sizes of the folds as they are.
    fold_sizes = np.bincount(fold_of_each_row(None, n, n_folds) if is_drawn else folds)

    def of_size(n_test: int) -> Calls:
        def train_and_test(shared: tuple[Any, Any], fold: Array) -> tuple[Any, Any]:
            data, folds = shared
            held_out = jnp.asarray(folds) == fold
            train = jnp.flatnonzero(~held_out, size=n - n_test)
            return take_rows(data, train), take_rows(data, jnp.flatnonzero(held_out, size=n_test))

        return Calls(
            fn, train_and_test, (data, folds), np.flatnonzero(fold_sizes == n_test).astype(np.int32)
        )

    sizes = np.unique(fold_sizes).tolist()
    return _Split(folds, sizes, [of_size(size) for size in sizes])


def _without_inner_folds(results: T) -> T:
    """A selection's `folds` has an entry for each training row, so those cannot be stacked."""

    def has_folds(node: Any) -> bool:
        return isinstance(node, Named) and hasattr(node, "folds")

    return jax.tree.map(
        lambda node: replace(node, folds=None) if has_folds(node) else node,
        results,
        is_leaf=has_folds,
    )


def _require_one_layout(stacks: list[Any], advice: str) -> None:
    layouts = [jax.tree.flatten(jax.tree.map(lambda x: x.shape[1:], stack)) for stack in stacks]
    if any(layout != layouts[0] for layout in layouts):
        raise ValueError(f"the shapes that fn returns may not depend on the fold's size; {advice}")


def _concatenate(stacks: list[T]) -> T:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *stacks)
