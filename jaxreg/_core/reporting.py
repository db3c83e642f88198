"""Turn the status of a concrete result into a warning or an error."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.results import Info, Status, count_statuses, is_concrete, is_plain
from jaxreg._core.sharding import is_spread
from jaxreg._core.validity import Rules, describe_invalid

T = TypeVar("T")

X64_ADVICE = 'turn on float64 with jax.config.update("jax_enable_x64", True) and pass float64 data'


class ConvergenceWarning(UserWarning):
    """A solver stopped short of its tolerance; the result holds its last iterate."""


class RankWarning(UserWarning):
    """The design is rank deficient; the result is the minimum-norm fit."""


class EmptyComponentWarning(UserWarning):
    """A sparse component has no non-zero loading."""


class FailedFitWarning(UserWarning):
    """Some fits of a batch have no answer, or a resampling function's result holds NaN."""


class LabelWarning(UserWarning):
    """The input looks like something other than what it is read as.

    Labels differ where rows or columns are matched by position, a label is partly missing,
    categories are read as numbers, or a covariance matrix is read as rows.
    """


class RoundingWarning(UserWarning):
    """Rounding the input to float32 lost a visible part of its variation."""


Advice = Mapping[Status, str | Callable[[Any], str]]

_MEANINGS = {
    Status.INVALID_INPUT: "the input holds NaN or inf, or a value outside its range",
    Status.NO_SOLUTION: "the problem has no solution",
    Status.NOT_CONVERGED: "the answer could not be certified to within tol",
    Status.RANK_DEFICIENT: "the design is rank deficient, so this is the minimum-norm fit",
    Status.EMPTY_COMPONENT: "a component is all zero; lower the penalty or n_components",
}
_ERRORS = {Status.INVALID_INPUT: ValueError, Status.NO_SOLUTION: np.linalg.LinAlgError}
_WARNINGS = {
    Status.NOT_CONVERGED: ConvergenceWarning,
    Status.RANK_DEFICIENT: RankWarning,
    Status.EMPTY_COMPONENT: EmptyComponentWarning,
}


def check(result: T) -> T:
    """Raise or warn as a plain call would, for results brought out of `jit` or `vmap`.

    Args:
        result: A fit, a batch of fits, or any pytree that holds fits.

    Returns:
        `result`, unchanged.

    Examples:
        >>> import jax, jaxreg, numpy as np
        >>> fits = jax.vmap(lambda lam: jaxreg.glasso(np.eye(2), lam))(np.array([0.1, 0.2]))
        >>> jaxreg.check(fits) is fits
        True
    """
    if not is_concrete(result):
        raise TypeError("check needs concrete values: call it outside jit, vmap and grad")
    return report(result, "check")


def checked(
    function: str,
    compute: Callable[[], T],
    advice: Advice | None = None,
    rules: Rules | None = None,
    /,
    **arguments: Any,
) -> T:
    """The end of a public function: refuse bad values, run the core, and report its status.

    Only a plain call raises or warns, and it refuses bad values before anything is compiled.

    Args:
        function: The public function's name, which opens each message.
        compute: Calls the core.
        advice: Messages that replace the general ones: text, or a function of the result.
        rules: Rules that add to, or replace, the usual ones for these arguments.
        **arguments: The call's arrays by name.
    """
    require_valid(function, rules, **arguments)
    result = compute()
    if is_concrete(result) and Status.INVALID_INPUT in _tally(_infos(result))[0]:
        cause = describe_invalid(rules, **arguments)
        advice = {**(advice or {}), **({Status.INVALID_INPUT: cause} if cause else {})}
    return report(result, function, advice)


def with_fallback_if_needed(
    fit: Callable[..., T], *args: Any, expected: bool = False, **static: Any
) -> T:
    """Call a core that takes the static flag `fallback`, and compile its fallback only if needed.

    Without it, the core must report `NOT_CONVERGED` wherever the fallback would have run, so that
    the result is the same either way. A plain call can wait and see, unless the need is `expected`.
    """
    if is_plain(args) and not expected:
        first = fit(*args, **static, fallback=False)
        if Status.NOT_CONVERGED not in _tally(_infos(first))[0]:
            return first
    return fit(*args, **static, fallback=True)


def require_valid(function: str, rules: Rules | None = None, /, **arguments: Any) -> None:
    """In a plain call, raise if an argument breaks its rule.

    Arrays on an accelerator, or on several devices, are left to the core: fetching them is slow.
    """
    placed = (leaf for leaf in arguments.values() if isinstance(leaf, jax.Array))
    if not is_concrete(arguments) or not all(map(_is_on_cpu, placed)):
        return
    cause = describe_invalid(rules, **arguments)
    if cause and is_plain(()):
        raise ValueError(f"{function}: {cause}")


def report(result: T, function: str, advice: Advice | None = None) -> T:
    """Raise or warn about a concrete result; pass a traced one through."""
    if not is_concrete(result):
        return result
    infos = _infos(result)
    counts, total = _tally(infos)
    for status, count in counts.items():
        wording = (advice or {}).get(status, _MEANINGS[status])
        message = wording if isinstance(wording, str) else wording(result)
        if status is Status.NOT_CONVERGED:
            worst = max(np.fmax.reduce(np.ravel(info.error)) for info in infos)
            message += f" (optimality error {worst:.1e})"
            if _in_float32(infos):
                message += f". If float32 is too coarse for this problem, {float64_advice()}"
        message = f"{function}: {f'in {count} of {total} fits, ' if total > 1 else ''}{message}"
        if status in _ERRORS:
            raise _ERRORS[status](message)
        warnings.warn(message, _WARNINGS[status], stacklevel=caller_level())
    return result


def report_lanes(result: T, function: str, lanes: str) -> T:
    """Warn about the fits that are not OK in a concrete batch, and about NaN. Never raises.

    `lanes` says what the leading axis counts, such as "folds".
    """
    if not is_concrete(result):
        return result
    counts, total = _tally(_infos(result))
    if counts:
        kinds = ", ".join(f"{count} {status.name}" for status, count in counts.items())
        warn(
            f"{function}: {sum(counts.values())} of {total} fits are not OK ({kinds}); "
            "info.status marks them",
            _WARNINGS.get(next(iter(counts)), ConvergenceWarning),
        )
    # People silence ConvergenceWarning, and must still hear of NaN in their results.
    if failed := sum(counts.get(status, 0) for status in _ERRORS):
        warn(f"{function}: {failed} of {total} fits failed, and are NaN", FailedFitWarning)
    elif (has_nan := _lanes_with_nan(result)).any():
        warn(
            f"{function}: the result holds NaN in {has_nan.sum()} of {has_nan.size} {lanes}, first "
            f"at index {has_nan.argmax()}. A fit that fails inside fn gives NaN; to see why, "
            "return its info from bootstrap, replicate or cross_validate",
            FailedFitWarning,
        )
    return result


def _lanes_with_nan(batch: Any) -> np.ndarray:
    floats = (x for x in jax.tree.leaves(batch) if jnp.issubdtype(x.dtype, jnp.inexact))
    by_leaf = [np.isnan(np.asarray(x)).any(axis=tuple(range(1, x.ndim))) for x in floats]
    return np.atleast_1d(np.any(by_leaf, axis=0))


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, category, stacklevel=caller_level())


def float64_advice() -> str:
    """How a user whose fit ran in float32 gets float64."""
    if jax.dtypes.canonicalize_dtype(np.float64) == np.float64:
        return "pass float64 data"
    return X64_ADVICE


def or_float64(dtype: Any) -> str:
    """The words ", or <use float64>" to end some advice; none for a user who already has it."""
    return f", or {float64_advice()}" if dtype == np.float32 else ""


def _is_on_cpu(array: jax.Array) -> bool:
    return not is_spread(array) and all(d.platform == "cpu" for d in array.devices())


def caller_level() -> int:
    """The `stacklevel` that points a warning at the first frame outside this package."""
    level, frame = 0, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("jaxreg."):
        level, frame = level + 1, frame.f_back
    return level


def _infos(tree: Any) -> list[Info]:
    """The `Info` of each outermost fit: a fit's own status covers the fits inside it."""
    nodes = jax.tree.leaves(
        tree, is_leaf=lambda node: isinstance(getattr(node, "info", node), Info)
    )
    infos = [getattr(node, "info", node) for node in nodes]
    return [info for info in infos if isinstance(info, Info)]


def _tally(infos: list[Info]) -> tuple[dict[Status, int], int]:
    codes = np.concatenate([np.asarray(info.status).ravel() for info in infos] or [np.zeros(0)])
    if not codes.any():
        return {}, codes.size
    return count_statuses(codes[codes != Status.OK]), codes.size


def _in_float32(infos: list[Info]) -> bool:
    return any(info.error.dtype == np.float32 for info in infos)
