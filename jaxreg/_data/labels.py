"""The column names and row indexes of pandas and polars frames.

Data always match by position. Names are only remembered for tables and plots, and compared so that
a mismatch gets a warning. They are no part of a result's pytree.
"""

import dataclasses
import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

import jax.numpy as jnp
import numpy as np

from jaxreg._core.arguments import require_shape
from jaxreg._core.reporting import LabelWarning, caller_level
from jaxreg._core.results import Batchable, is_concrete

if TYPE_CHECKING:
    import pandas as pd

P = ParamSpec("P")
T = TypeVar("T")

Names = tuple[str, ...]

_TABLES = ("X", "data", "cov", "gram")
_BY_ROW = ("y", "weights", "offset", "clusters", "folds", "strata")


class Named(Batchable):
    """A result that can remember the columns of the frame that it was fitted to."""

    @property
    def names(self) -> Names | None:
        """The columns of the frame given to a plain call, or None. `jax.jit` drops them."""
        return vars(self).get("_names")

    def __getitem__(self, index: Any) -> Self:
        return with_names(super().__getitem__(index), self.names)


def column_names(table: Any) -> Names | None:
    """A frame's columns as text, or the names that a result such as `Moments` remembers."""
    if isinstance(table, Named):
        return table.names
    columns = getattr(table, "columns", None)
    return None if columns is None else tuple(map(str, columns))


def with_names(result: T, names: Names | None) -> T:
    """Give names to a new, concrete result and to the results inside it."""
    if names is None or not dataclasses.is_dataclass(result) or not is_concrete(result):
        return result
    if isinstance(result, Named):
        vars(result)["_names"] = names
    for field in dataclasses.fields(result):
        with_names(getattr(result, field.name), names)
    return result


def reads_labels(function: Callable[P, T]) -> Callable[P, T]:
    """Make a public function compare its arguments' row indexes, and name its result's columns.

    It finds the table, and the arguments with an entry for each row, by their usual names.
    """
    parameters = list(inspect.signature(function).parameters)
    table = next(name for name in _TABLES if name in parameters)

    @functools.wraps(function)
    def labelled(*args: P.args, **kwargs: P.kwargs) -> T:
        given = dict(zip(parameters, args, strict=False)) | kwargs
        warn_if_indexes_differ({name: given.get(name) for name in (table, *_BY_ROW)})
        return with_names(function(*args, **kwargs), column_names(given.get(table)))

    return labelled


def warn_if_indexes_differ(arguments: dict[str, Any]) -> None:
    """Compare the pandas indexes of arguments whose rows are about to be matched by position."""
    indexes = {
        name: value.index
        for name, value in arguments.items()
        if hasattr(getattr(value, "index", None), "equals")
    }
    first = next(iter(indexes), "")
    for name, index in indexes.items():
        if len(index) == len(indexes[first]) and not index.equals(indexes[first]):
            _warn_of_mismatch("row", first, indexes[first].tolist(), name, index.tolist())


def warn_if_columns_differ(fit: Named, X: Any) -> None:
    """Compare the columns of a frame with those that a fit remembers."""
    names = column_names(X)
    if fit.names is not None and names is not None and len(names) == len(fit.names):
        _warn_of_mismatch("column", "the fit", fit.names, "X", names)


def variable_names(fit: Any, names: Sequence[str] | None, count: int) -> list[str]:
    """The names given, or else those that the fit remembers, or else x0, x1, …"""
    chosen = getattr(fit, "names", None) if names is None else names
    if chosen is None:
        return [f"x{j}" for j in range(count)]
    if isinstance(chosen, str) or len(chosen) != count:
        raise ValueError(f"names must list one name for each of the {count} columns of X")
    return [str(name) for name in chosen]


def as_codes(name: str, labels: Any, n_rows: int) -> Any:
    """Number any labels from 0, as int32: in NumPy, unless they are traced."""
    if not is_concrete(labels):
        require_shape(name, labels, (n_rows,))
        return jnp.unique(labels, return_inverse=True, size=n_rows)[1].astype(np.int32)
    values = np.asarray(labels) if hasattr(labels, "shape") else _from_sequence(name, labels)
    require_shape(name, values, (n_rows,))
    if values.dtype == object:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(label, len(seen)) for label in values])
        missing = np.array(list(map(_is_missing, seen)))[codes]
    else:
        codes, missing = np.unique(values, return_inverse=True)[1], values != values
    if np.ma.isMaskedArray(labels):
        missing |= np.ma.getmaskarray(labels)
    if missing.any():
        raise ValueError(f"{name} has no label in row {missing.argmax()}; drop or fill that row")
    return codes.astype(np.int32)


def _from_sequence(name: str, labels: Any) -> np.ndarray:
    """Left alone, NumPy would turn a NaN among strings into "nan", and tuples into a matrix."""
    if not isinstance(labels, list | tuple | range):
        raise TypeError(f"{name} must hold a label for each row, not be {labels!r}")
    are_numbers = all(isinstance(label, int | float | np.number) for label in labels)
    return np.asarray(labels) if are_numbers else np.fromiter(labels, object, len(labels))


def _is_missing(label: Any) -> bool:
    """None, or unequal to itself as NaN and NaT are, or unable to say as pandas' NA is."""
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def as_frame(columns: dict[Any, Any], rows: Sequence[str]) -> "pd.DataFrame":
    """A pandas frame with one row for each variable."""
    import pandas as pd

    if not is_concrete(list(columns.values())):
        raise TypeError("to_frame needs concrete values: call it outside jit, vmap and grad")
    values = {title: np.asarray(column) for title, column in columns.items()}
    if any(column.ndim != 1 for column in values.values()):
        raise TypeError("to_frame needs one fit; pick one from a batch with fits[i]")
    return pd.DataFrame(values, index=pd.Index(rows, name="variable"))


def _warn_of_mismatch(
    kind: str, left: str, ours: Sequence[Any], right: str, theirs: Sequence[Any]
) -> None:
    for position, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        if str(our) != str(their):
            warnings.warn(
                f"{kind} {position} is {our!r} in {left} but {their!r} in {right}. jaxreg matches "
                f"{kind}s by position, not by label, so put them in the same order",
                LabelWarning,
                stacklevel=caller_level(),
            )
            return
