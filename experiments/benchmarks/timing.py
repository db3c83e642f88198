"""One rule for timing jaxreg and its peers alike."""

from collections.abc import Callable

_ENOUGH_SECONDS = 1.0
_MOST_CALLS = 30


def best_time(call: Callable[[], float], first: float | None = None) -> float:
    """The least of the times that `call` returns, repeated for a second or 30 times.

    `first` is the time of a call that has already been made.
    """
    times = [call() if first is None else first]
    while sum(times) < _ENOUGH_SECONDS and len(times) < _MOST_CALLS:
        times.append(call())
    return min(times)
