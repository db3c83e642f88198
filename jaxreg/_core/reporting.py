"""Turn the status of a concrete result into a warning or an error."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from jaxreg._core.results import Info, Status, count_statuses, is_concrete
from jaxreg._core.validity import describe_invalid

T = TypeVar("T")

X64_ADVICE = 'turn on float64 with jax.config.update("jax_enable_x64", True) and pass float64 data'


class ConvergenceWarning(UserWarning):
    """A solver stopped short of its tolerance; the result holds its last iterate."""


class RankWarning(UserWarning):
    """The design is rank deficient; the result is the minimum-norm fit."""


class EmptyComponentWarning(UserWarning):
    """A sparse component has no non-zero loading."""


class RoundingWarning(UserWarning):
    """Rounding the input to float32 lost a visible part of its variation."""


_MEANINGS = {
    Status.INVALID_INPUT: "the input holds NaN or inf, or a value outside its range",
    Status.NO_SOLUTION: "the problem has no solution",
    Status.NOT_CONVERGED: "stopped short of tol; raise max_iter or tol",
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

    Example:
        >>> import jax, jaxreg, numpy as np
        >>> fits = jax.vmap(lambda lam: jaxreg.glasso(np.eye(2), lam))(np.array([0.1, 0.2]))
        >>> jaxreg.check(fits) is fits
        True
    """
    if not is_concrete(result):
        raise TypeError("check needs concrete values: call it outside jit, vmap and grad")
    return report(result, "check")


def report(
    result: T, function: str, advice: Mapping[Status, str] | None = None, /, **arguments: Any
) -> T:
    """Raise or warn about a concrete result; pass a traced one through.

    Args:
        result: What a core returned.
        function: The public function's name, which opens the message.
        advice: Messages that replace the general ones.
        **arguments: The call's arrays by name, searched for the cause of `INVALID_INPUT`.
    """
    if not is_concrete(result):
        return result
    infos = _infos(result)
    counts, total = _tally(infos)
    for status, count in counts.items():
        message = (advice or {}).get(status, _MEANINGS[status])
        if status is Status.INVALID_INPUT:
            message = describe_invalid(**arguments) or message
        if status is Status.NOT_CONVERGED:
            worst = max(np.fmax.reduce(np.ravel(info.error)) for info in infos)
            message += f" (optimality error {worst:.1e})"
        if status in (Status.NOT_CONVERGED, Status.NO_SOLUTION) and _in_float32(infos):
            message += f". If float32 is too coarse for this problem, {X64_ADVICE}"
        message = f"{function}: {f'in {count} of {total} fits, ' if total > 1 else ''}{message}"
        if status in _ERRORS:
            raise _ERRORS[status](message)
        warnings.warn(message, _WARNINGS[status], stacklevel=caller_level())
    return result


def report_lanes(result: T, function: str) -> T:
    """Warn once about all the fits in a concrete batch that are not OK. Never raises."""
    if not is_concrete(result):
        return result
    counts, total = _tally(_infos(result))
    if counts:
        kinds = ", ".join(f"{count} {status.name}" for status, count in counts.items())
        warnings.warn(
            f"{function}: {sum(counts.values())} of {total} fits are not OK ({kinds}); "
            "info.status marks them",
            _WARNINGS.get(next(iter(counts)), ConvergenceWarning),
            stacklevel=caller_level(),
        )
    return result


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
