"""What a pandas or polars frame knows about its columns, and NumPy would forget.

Neither library is imported. A pandas object offers its labels as attributes, so that a column named
"shape" or "nnz" could pass for one. Attributes are therefore looked up on the class.
"""

from typing import Any

import numpy as np

from jaxreg._core.reporting import LabelWarning, warn


def is_frame(value: Any) -> bool:
    """Whether this is a table of named columns, each with its own type."""
    return hasattr(value.__class__, "columns") and hasattr(value.__class__, "dtypes")


def has_index(value: Any) -> bool:
    """Whether this is a pandas series or frame. A list has an `index` too, but that is a method."""
    return hasattr(getattr(value, "index", None), "equals")


def single_column(value: Any) -> Any:
    """The column of a frame that has only one, as a formula gives its response; else the value."""
    return value[value.columns[0]] if is_frame(value) and len(value.columns) == 1 else value


def column_at(table: Any, position: int) -> np.ndarray:
    """One column of a frame or of a matrix, in its own type and not that of the whole table."""
    return np.asarray((table.iloc if has_index(table) else table)[:, position])


def refuse_dates(name: str, value: Any) -> None:
    """Beside numbers, polars turns dates into counts of days, and gives no sign of it."""
    for column, kind in _column_types(value):
        if hasattr(kind, "is_temporal") and kind.is_temporal():
            raise TypeError(
                f"{name} must hold real numbers, but column {column!r} holds dates or times; "
                "drop it, or convert it to a number in the unit that you mean"
            )


def warn_of_categories(name: str, value: Any) -> None:
    """Say which categorical columns are about to be read as numbers."""
    columns = [repr(column) for column, kind in _column_types(value) if _has_levels(kind)]
    if columns:
        listed = ", ".join(columns[:5]) + ", …" * (len(columns) > 5)
        subject = f"{name} has categorical columns ({listed}), whose"
    elif not is_frame(value) and _has_levels(getattr(value, "dtype", None)):
        subject = f"{name} is categorical, and its"
    else:
        return
    warn(
        f"{subject} labels are read as numbers. Make dummy columns with pandas.get_dummies, or "
        "convert with astype(float) if the numbers are meant",
        LabelWarning,
    )


def _column_types(value: Any) -> list[tuple[Any, Any]]:
    return list(zip(value.columns, value.dtypes, strict=True)) if is_frame(value) else []


def _has_levels(kind: Any) -> bool:
    """Whether a type is categorical. One whose labels are 0 and 1 is its own dummy."""
    return hasattr(kind, "ordered") and not set(kind.categories) <= {0, 1}
