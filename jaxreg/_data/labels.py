"""The column names and row indexes of pandas and polars frames.

Data always match by position. Names are only remembered for tables and plots, and compared so that
a mismatch gets a warning. They are no part of a result's pytree.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.arguments import require_shape
from jaxreg._core.frames import has_index, is_frame, single_column
from jaxreg._core.reporting import LabelWarning, warn
from jaxreg._core.results import Batchable, is_concrete

if TYPE_CHECKING:
    import pandas as pd

P = ParamSpec("P")
T = TypeVar("T")

Names = tuple[str, ...]

_TABLES = ("X", "data", "cov", "gram")
_BY_ROW = ("y", "weights", "offset", "clusters", "folds", "strata")
_BY_COLUMN = (
    *("penalty_weights", "ridge_weights", "groups", "lower", "upper", "pilot", "target", "mean"),
    *("lam", "kernel", "coef", "precision", "A", "B"),
)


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
    return tuple(map(str, table.columns)) if is_frame(table) else None


def with_names(result: T, names: Names | None) -> T:
    """Give names to a new, concrete result and to the results inside it."""
    if names is None or not dataclasses.is_dataclass(result) or not is_concrete(result):
        return result
    if isinstance(result, Named):
        vars(result)["_names"] = names
    for field in dataclasses.fields(result):
        with_names(getattr(result, field.name), names)
    return result


def with_names_from(data: Any, results: T) -> T:
    """Name the fits in a pytree, which were made from arrays, after the frames in `data`.

    A fit takes the columns of the table that is as wide as it has variables. If several are, and
    they disagree, it cannot be told which was fitted, so there are no names.
    """
    tables = [leaf for leaf in jax.tree.leaves(data) if len(getattr(leaf, "shape", ())) == 2]
    for fit in jax.tree.leaves(results, is_leaf=lambda node: isinstance(node, Named)):
        if isinstance(fit, Named):
            offered = {column_names(t) for t in tables if t.shape[1] == _count_variables(fit)}
            with_names(fit, offered.pop() if len(offered) == 1 else None)
    return results


def _count_variables(result: Any) -> int | None:
    """The first axis of a result's estimate, after those of a batch. A selection holds a fit."""
    if hasattr(result, "fit"):
        return _count_variables(result.fit)
    for field in ("coef", "loadings", "precision", "cov"):
        if hasattr(result, field):
            return getattr(result, field).shape[len(result._batch_shape())]
    return None


def reads_labels(function: Callable[P, T]) -> Callable[P, T]:
    """Make a public function compare its arguments' labels, and name its result's columns.

    It finds the table, and the arguments with an entry for each row or column, by their names.
    """
    parameters = list(inspect.signature(function).parameters)
    table = next(name for name in _TABLES if name in parameters)

    @functools.wraps(function)
    def labelled(*args: P.args, **kwargs: P.kwargs) -> T:
        given = dict(zip(parameters, args, strict=False)) | kwargs
        warn_if_indexes_differ({name: given.get(name) for name in (table, *_BY_ROW)})
        names = column_names(given.get(table))
        warn_if_options_differ(table, names, given)
        return with_names(function(*args, **kwargs), names)

    return labelled


def warn_if_indexes_differ(arguments: dict[str, Any]) -> None:
    """Compare the pandas indexes of arguments whose rows are about to be matched by position."""
    indexes = {name: value.index for name, value in arguments.items() if has_index(value)}
    first = next(iter(indexes), "")
    for name, index in indexes.items():
        if len(index) == len(indexes[first]) and not index.equals(indexes[first]):
            _warn_of_mismatch("row", first, indexes[first].tolist(), name, index.tolist())


def warn_if_options_differ(table: str, names: Names | None, arguments: dict[str, Any]) -> None:
    """Compare a table's columns with the labels of the arguments that have an entry for each."""
    for option in _BY_COLUMN:
        value: Any = arguments.get(option)
        if has_index(value):
            warn_if_order_differs(table, names, option, value.index)
        if is_frame(value):
            warn_if_order_differs(table, names, option, value.columns)


def warn_if_order_differs(
    owner: str, names: Sequence[str] | None, argument: str, labels: Iterable[Any]
) -> None:
    """Compare an argument's labels with some columns' names, if it uses any of those names.

    Other labels, such as the 0, 1, … that pandas gives by default, say nothing about the order.
    """
    theirs = tuple(map(str, labels))
    if names is not None and len(names) == len(theirs) and set(names) & set(theirs):
        _warn_of_mismatch("column", owner, names, argument, theirs)


def warn_if_columns_differ(fit: Named, X: Any) -> None:
    """Compare the columns of a frame with those that a fit remembers."""
    names = column_names(X)
    if fit.names is not None and names is not None and len(names) == len(fit.names):
        _warn_of_mismatch("column", "the fit", fit.names, "X", names)


def warn_if_covariance(name: str, rows: Any) -> None:
    """Notice a covariance or correlation matrix that is about to be read as p rows of data."""
    if is_concrete(rows) and len(rows) == rows.shape[1] and _could_be_covariance(np.asarray(rows)):
        warn(
            f"{name} looks like a covariance or correlation matrix, but is read as {len(rows)} "
            "rows of observations. Pass the rows behind it, or, to a function that takes them, "
            "jaxreg.Moments(cov=matrix, n=n_rows)",
            LabelWarning,
        )


@np.errstate(all="ignore")
def _could_be_covariance(matrix: np.ndarray) -> bool:
    """Symmetric, with correlations up to 1, as nearly as a printed matrix is."""
    variances = np.diagonal(matrix)
    if not (variances >= 0).all():
        return False
    std = np.sqrt(np.where(variances == 0, 1, variances))
    corr = matrix / std[:, None] / std[None]
    # A diagonal or a constant table is more likely to be made-up rows.
    is_made_up = not np.triu(matrix, 1).any() or np.ptp(matrix) == 0
    return not is_made_up and (abs(corr - corr.T) <= 1e-3).all() and (abs(corr) <= 1.001).all()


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
    several = "make one label of each row's columns, as list(zip(a, b)) does"
    if name == "clusters":
        several += ". That gives a cluster for each combination, which is not two-way clustering"
    if not is_concrete(labels):
        require_shape(name, labels, (n_rows,), several=several)
        return jnp.unique(labels, return_inverse=True, size=n_rows)[1].astype(np.int32)
    labels = single_column(labels)
    values = np.asarray(labels) if hasattr(labels, "shape") else _from_sequence(name, labels)
    require_shape(name, values, (n_rows,), several=several)
    if values.dtype == object:
        codes, missing = _number_objects(name, values)
    else:
        codes, missing = np.unique(values, return_inverse=True)[1], values != values
    if np.ma.isMaskedArray(labels):
        missing |= np.ma.getmaskarray(labels)
    if missing.any():
        raise ValueError(f"{name} has no label in row {missing.argmax()}; drop or fill that row")
    return codes.astype(np.int32)


def _number_objects(name: str, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes in the order of first appearance, and which labels are missing altogether."""
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(label, len(seen)) for label in labels])
    has_gap = np.array(list(map(_has_missing_part, seen)))[codes]
    if has_gap.any():
        row = has_gap.argmax()
        warn(
            f"part of the label {labels[row]!r} in row {row} of {name} is missing, so that row is "
            "kept apart from the rows that it may belong with; drop or fill such rows",
            LabelWarning,
        )
    return codes, np.array(list(map(_is_missing, seen)))[codes]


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


def _has_missing_part(label: Any) -> bool:
    parts = label if isinstance(label, tuple) else ()
    return any(_is_missing(part) or _has_missing_part(part) for part in parts)


def on_host_for_frame(arrays: Any) -> Any:
    """A pytree in NumPy, where picking from its arrays compiles nothing."""
    if not is_concrete(arrays):
        raise TypeError("to_frame needs concrete values: call it outside jit, vmap and grad")
    return jax.device_get(arrays)


def as_frame(columns: dict[Any, Any], rows: Sequence[str]) -> "pd.DataFrame":
    """A pandas frame with one row for each variable."""
    import pandas as pd

    on_host_for_frame(list(columns.values()))
    values = {title: np.asarray(column) for title, column in columns.items()}
    if any(column.ndim != 1 for column in values.values()):
        raise TypeError("to_frame needs one fit; pick one from a batch with fits[i]")
    return pd.DataFrame(values, index=pd.Index(rows, name="variable"))


def _warn_of_mismatch(
    kind: str, left: str, ours: Sequence[Any], right: str, theirs: Sequence[Any]
) -> None:
    for position, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        if str(our) != str(their):
            warn(
                f"{kind} {position} is {our!r} in {left} but {their!r} in {right}. jaxreg matches "
                f"{kind}s by position, not by label, so put them in the same order",
                LabelWarning,
            )
            return
