"""Turn what users pass into arrays of one float type, and check shapes and options."""

import math
import operator
import warnings
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core.frames import refuse_dates, warn_of_categories
from jaxreg._core.reporting import RoundingWarning, caller_level, float64_advice
from jaxreg._core.results import is_concrete

MAX_ARRAY_ENTRIES = 2**30
_MOST_ENTRIES_AT_ONCE = 2**31
_ROUNDING_LIMIT = 1e-3
_NOT_NUMBERS = (str, bytes, np.datetime64, np.timedelta64)


def as_floats(weights: Any = None, /, **arrays: Any) -> tuple[Any, ...]:
    """Convert data to their promoted float type, at least float32. `None` stays `None`.

    Rows that `weights` deletes are not checked for rounding.
    """
    given = {name: _as_real(name, value) for name, value in arrays.items() if value is not None}
    widths = [a.dtype.itemsize for a in given.values() if jnp.issubdtype(a.dtype, jnp.floating)]
    dtype = jax.dtypes.canonicalize_dtype(np.float64 if max(widths, default=8) > 4 else np.float32)
    for name, array in given.items():
        if isinstance(array, np.ndarray) and dtype == np.float32 and array.dtype != dtype:
            _warn_if_rounding_matters(name, _kept_rows(array, weights))
    return tuple(_cast(given[name], dtype) if name in given else None for name in arrays)


def as_parameter(name: str, value: Any, dtype: DTypeLike, *shapes: tuple[int | None, ...]) -> Array:
    """Cast a setting such as λ to the data's type. It must have one of `shapes` (default: ())."""
    array = _cast(_as_real(name, value), dtype)
    require_shape(name, array, *(shapes or [()]))
    return array


def as_stopping(
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
    dtype: DTypeLike,
    *,
    default_tol: tuple[float, float],
    default_max_iter: int,
) -> tuple[Array, Array]:
    """Traced `tol` and `max_iter`; `default_tol` holds the float32 and the float64 default."""
    if tol is None:
        tol = default_tol[np.dtype(dtype) == np.float64]
    max_iter = default_max_iter if max_iter is None else max_iter
    return as_parameter("tol", tol, dtype), as_traced_count("max_iter", max_iter)


def as_traced_count(name: str, value: Any, *shapes: tuple[int, ...]) -> Array:
    """An integer setting that may be traced, as int32."""
    array = _as_real(name, value)
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise TypeError(f"{name} must be an integer, not {array.dtype}")
    require_shape(name, array, *(shapes or [()]))
    if isinstance(array, np.ndarray):
        array = array.astype(np.int64).clip(-1, np.iinfo(np.int32).max)
    return _cast(array, np.int32)


def as_static_count(name: str, value: Any, *, least: int = 1, most: int | None = None) -> int:
    """An integer setting that fixes a shape, and so cannot be traced."""
    if isinstance(value, bool) or not is_concrete(value) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a plain integer (static under jit), not {value!r}")
    count = operator.index(value)
    if count < least or (most is not None and count > most):
        allowed = f"at least {least}" if most is None else f"between {least} and {most}"
        raise ValueError(f"{name} must be {allowed}, not {count}")
    return count


def require_key(key: Any, *, optional: bool = False) -> None:
    """Insist on one JAX random key, new style or old."""
    if key is None and optional:
        return
    if isinstance(key, Array | np.ndarray):
        is_typed = jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
        if key.ndim == 0 if is_typed else key.ndim == 1 and key.dtype == np.uint32:
            return
    raise TypeError(f"key must be one random key such as jax.random.key(0), not {key!r}")


def require_shape(
    name: str,
    array: Array | np.ndarray,
    *shapes: tuple[int | None, ...],
    several: str = "use jax.vmap for several columns",
) -> None:
    """Insist on one of `shapes`, in which `None` stands for any positive length.

    `several` is the advice for someone who gave several columns where one is wanted.
    """
    for shape in shapes:
        if len(shape) == array.ndim and all(
            actual > 0 if wanted is None else actual == wanted
            for wanted, actual in zip(shape, array.shape, strict=True)
        ):
            return
    allowed = " or ".join(str(shape).replace("None", "any") for shape in shapes)
    hint = ""
    if array.size == 0:
        hint = "; it is empty"
    elif shapes == ((),):
        hint = "; it takes one value, so use jax.vmap for several"
    elif all(len(shape) == 1 for shape in shapes) and array.ndim > 1:
        is_one_column = array.size == max(array.shape)
        hint = f"; it must be one-dimensional, so {'ravel it' if is_one_column else several}"
    raise ValueError(f"{name} must have shape {allowed}, not {array.shape}{hint}")


def require_square(name: str, array: Array) -> int:
    """Insist on a non-empty square matrix and return its order."""
    require_shape(name, array, (None, None))
    require_shape(name, array, (len(array), len(array)))
    return len(array)


def require_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Insist that a static option (a string or a boolean) is one of `options`."""
    if not isinstance(value, str | bool | np.bool_) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def require_affordable(what: str, shape: tuple[int, ...], alternative: str) -> None:
    """Refuse to build an array that no ordinary machine could hold."""
    if math.prod(shape) > MAX_ARRAY_ENTRIES:
        raise ValueError(
            f"{what} would have shape {shape}, past the limit of {MAX_ARRAY_ENTRIES:,} entries "
            f"in one array; {alternative}"
        )


def require_room(what: str, n_entries: int, alternative: str) -> None:
    """Refuse a computation that would hold more numbers at once than an ordinary machine can."""
    if n_entries > _MOST_ENTRIES_AT_ONCE:
        raise ValueError(
            f"{what} would hold about {n_entries:.1e} numbers at once ({4e-9 * n_entries:.0f} GB "
            f"in float32), past the limit of {_MOST_ENTRIES_AT_ONCE:.1e}; {alternative}"
        )


def _as_real(name: str, value: Any) -> Array | np.ndarray:
    if isinstance(value, Array):
        array: Array | np.ndarray = value
    elif not is_concrete(value):
        array = jnp.asarray(value)
    else:
        array = as_host_array(name, value)
        warn_of_categories(name, value)
    if not (jnp.isdtype(array.dtype, ("bool", "integral", "real floating"))):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def as_host_array(name: str, value: Any) -> np.ndarray:
    """A NumPy array of numbers, in a type that JAX knows."""
    if _has_masked_entries(value):
        raise ValueError(f"{name} has masked entries; drop or fill them first")
    if hasattr(value.__class__, "nnz"):
        raise TypeError(
            f"{name} is sparse, and must be a dense array here; use {name}.toarray(). Only the glm "
            "functions and the penalised lassos take a sparse X"
        )
    refuse_dates(name, value)
    try:
        array = np.asarray(value)
        # Frames that mix floats, booleans or nullable columns arrive as objects.
        if array.dtype == object and not any(isinstance(x, _NOT_NUMBERS) for x in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a dense array of real numbers with none missing: {error}"
        ) from error
    if array.dtype.kind in "OUSMm":
        raise TypeError(f"{name} must hold real numbers, not text or dates")
    # JAX knows neither extended precision nor the byte order of another machine.
    if array.dtype == np.longdouble:
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _has_masked_entries(value: Any) -> bool:
    """NumPy drops the masks of rows that are gathered in a list."""
    if isinstance(value, list | tuple):
        return any(_has_masked_entries(x) for x in value if not isinstance(x, int | float))
    return isinstance(value, np.ma.MaskedArray) and bool(np.ma.is_masked(value))


def _kept_rows(array: np.ndarray, weights: Any) -> np.ndarray:
    if weights is None or not is_concrete(weights):
        return array
    kept = as_host_array("weights", weights) != 0
    return array[kept] if kept.shape == array.shape[:1] else array


def _cast(array: Array | np.ndarray, dtype: DTypeLike) -> Any:
    # Host arrays are cast on the host: JAX would wrap int64 to int32 first, and a jitted core
    # takes a NumPy array faster than jnp.asarray does.
    with np.errstate(over="ignore"):
        return (
            array if array.dtype == dtype and isinstance(array, np.ndarray) else array.astype(dtype)
        )


def _warn_if_rounding_matters(name: str, array: np.ndarray) -> None:
    if array.ndim == 0 or array.size == 0:
        return
    exact = array.astype(np.float64, copy=False).reshape(len(array), -1)
    with np.errstate(invalid="ignore", over="ignore"):
        cost = np.abs(exact.astype(np.float32) - exact).max(axis=0)
        spread = exact.std(axis=0)
        damaged = np.flatnonzero((cost > _ROUNDING_LIMIT * spread) & (np.ptp(exact, axis=0) > 0))
    if damaged.size:
        where = f"column {damaged[0]} of {name}" if array.ndim > 1 else name
        warnings.warn(
            f"rounding to float32 moves {where} by over {_ROUNDING_LIMIT:g} of its spread. "
            f"Centre or rescale it first, or {float64_advice()}.",
            RoundingWarning,
            stacklevel=caller_level(),
        )
