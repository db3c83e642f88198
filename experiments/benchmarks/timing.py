"""One rule for timing jaxreg and its peers alike. peers.R has its own `mean_time`."""

from collections.abc import Callable

# R's clock counts whole milliseconds.
_SAMPLE_SECONDS = 0.05
_ENOUGH_SECONDS = 0.5


def mean_time(call: Callable[[], object], clock: Callable[[], float]) -> float:
    """One sample: the mean time of as many calls as fill 50 ms."""
    start, count = clock(), 0
    while (elapsed := clock() - start) < _SAMPLE_SECONDS or not count:
        call()
        count += 1
    return elapsed / count


def best_time(sample: Callable[[], float], first: float | None = None) -> float:
    """The least of as many samples as fill half a second. `first` has already been taken."""
    times = [sample() if first is None else first]
    while sum(max(time, _SAMPLE_SECONDS) for time in times) < _ENOUGH_SECONDS:
        times.append(sample())
    return min(times)
