"""Run methods that share steps: compile all the steps side by side, then time each one alone."""

import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxreg import Status

# A step takes the data and the result before it (None at first), and gives a result with `info`.
Step = Callable[[Any, Any], Any]
Chain = tuple[Step, ...]

_REFUSALS = (ValueError, np.linalg.LinAlgError, jax.errors.JaxRuntimeError)


@dataclass(frozen=True)
class Outcome:
    """The result of each step of a chain and their total time, or the reason why there is none."""

    status: str
    reason: str = ""
    results: tuple[Any, ...] = ()
    seconds: float = np.nan


def run_chains(chains: Mapping[str, Chain | str], data: np.ndarray) -> dict[str, Outcome]:
    """Run each chain on the data. A text in place of a chain is the reason to skip it.

    Chains that begin alike share those results, and a chain that fails stops no other.
    """
    outcomes = {name: Outcome("skipped", c) for name, c in chains.items() if isinstance(c, str)}
    wanted = {name: chain for name, chain in chains.items() if not isinstance(chain, str)}
    runner = _Runner(data)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, chain in wanted.items():
            try:
                runner.compile(chain, pool)
            except _REFUSALS as error:
                outcomes[name] = _failure(error)
    # Threads only compile: two batched LAPACK calls that run at once can deadlock jaxlib.
    return {name: outcomes.get(name) or runner.run(wanted[name]) for name in chains}


class _Runner:
    def __init__(self, data: np.ndarray) -> None:
        self._data = jax.device_put(data)
        self._programs: dict[Any, tuple[Future, Any]] = {}
        self._finished: dict[Chain, tuple[Any, float]] = {}

    def compile(self, chain: Chain, pool: Executor) -> None:
        """Start to compile each step, unless that has been done for input of the same form."""
        previous = None
        for step in chain:
            signature = _signature(step, previous)
            if signature not in self._programs:
                lowered = jax.jit(step).lower(self._data, previous)
                self._programs[signature] = pool.submit(lowered.compile), lowered.out_info
            previous = self._programs[signature][1]

    def run(self, chain: Chain) -> Outcome:
        results, seconds = [None], 0.0
        try:
            for length in range(1, len(chain) + 1):
                if chain[:length] not in self._finished:
                    self._finished[chain[:length]] = self._timed(chain[length - 1], results[-1])
                result, taken = self._finished[chain[:length]]
                results.append(result)
                seconds += taken
        except _REFUSALS as error:
            return _failure(error)
        status = Status(int(result.info.status)).name.lower().replace("_", " ")
        return Outcome(status, results=tuple(results[1:]), seconds=seconds)

    def _timed(self, step: Step, previous: Any) -> tuple[Any, float]:
        program = self._programs[_signature(step, previous)][0].result()
        start = time.perf_counter()
        result = jax.block_until_ready(program(self._data, previous))
        seconds = time.perf_counter() - start
        if int(result.info.status) in (Status.INVALID_INPUT, Status.NO_SOLUTION):
            step(self._data, previous)  # Outside jit the library raises, and says why.
        return result, seconds


def _signature(step: Step, previous: Any) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(previous)
    return step, structure, *((leaf.shape, leaf.dtype) for leaf in leaves)


def _failure(error: Exception) -> Outcome:
    return Outcome("failed", str(error).partition("\n")[0])
