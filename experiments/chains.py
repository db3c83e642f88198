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

_REFUSALS = (ValueError, np.linalg.LinAlgError, jax.errors.JaxRuntimeError)
_FAILURES = (Status.INVALID_INPUT, Status.NO_SOLUTION)


@dataclass(frozen=True)
class Given:
    """A number that a chain hands to its next step. Chains that differ in it share a program."""

    value: int


Chain = tuple[Step | Given, ...]


@dataclass(frozen=True)
class Outcome:
    """The result of each step of a chain and their total time, or the reason why there is none."""

    status: str
    reason: str = ""
    results: tuple[Any, ...] = ()
    seconds: float = np.nan


def run_chains(
    chains: Mapping[str, Chain | str], data: np.ndarray, *, optimize: bool = True
) -> dict[str, Outcome]:
    """Run each chain on the data. A text in place of a chain is the reason to skip it.

    Chains that begin alike share those results, and a chain that fails stops no other. Unless
    `optimize` is set, CPU programs compile several times faster and run several times slower.
    """
    outcomes = {name: Outcome("skipped", c) for name, c in chains.items() if isinstance(c, str)}
    wanted = {name: chain for name, chain in chains.items() if not isinstance(chain, str)}
    runner = _Runner(data, {} if optimize else _unoptimized())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, chain in wanted.items():
            try:
                runner.compile(chain, pool)
            except _REFUSALS as error:
                outcomes[name] = _failure(error)
    # The steps run only once every thread has finished compiling, so that their times are fair.
    return {name: outcomes.get(name) or runner.run(wanted[name]) for name in chains}


class _Runner:
    def __init__(self, data: np.ndarray, compiler_options: dict[str, Any]) -> None:
        self._data = jax.device_put(data)
        self._options = compiler_options
        self._programs: dict[Any, tuple[Future, Any]] = {}
        self._finished: dict[Chain, tuple[Any, float]] = {}

    def compile(self, chain: Chain, pool: Executor) -> None:
        """Start to compile each step, unless that has been done for input of the same form."""
        previous: Any = None
        for step in chain:
            if isinstance(step, Given):
                previous = np.int32(step.value)
                continue
            signature = _signature(step, previous)
            if signature not in self._programs:
                lowered = jax.jit(step).lower(self._data, previous)
                program = pool.submit(lowered.compile, self._options)
                self._programs[signature] = program, lowered.out_info
            _, previous = self._programs[signature]

    def run(self, chain: Chain) -> Outcome:
        results: list[Any] = [None]
        seconds = 0.0
        try:
            for length in range(1, len(chain) + 1):
                if chain[:length] not in self._finished:
                    self._finished[chain[:length]] = self._timed(chain[length - 1], results[-1])
                result, taken = self._finished[chain[:length]]
                results.append(result)
                seconds += taken
        except _REFUSALS as error:
            return _failure(error)
        status = _status_of(result).name.lower().replace("_", " ")
        return Outcome(status, results=tuple(results[1:]), seconds=seconds)

    def _timed(self, step: Step | Given, previous: Any) -> tuple[Any, float]:
        if isinstance(step, Given):
            return np.int32(step.value), 0.0
        compiling, _ = self._programs[_signature(step, previous)]
        program, start = compiling.result(), time.perf_counter()
        result = jax.block_until_ready(program(self._data, previous))
        seconds = time.perf_counter() - start
        if _status_of(result) in _FAILURES:
            step(self._data, previous)  # Outside jit the library raises, and says why.
        return result, seconds


def _status_of(result: Any) -> Status:
    """A result of `stability` goes by its fit on all the rows."""
    return Status(int(getattr(result, "fit", result).info.status))


def _unoptimized() -> dict[str, Any]:
    options: dict[str, Any] = {"xla_backend_optimization_level": 0}
    if jax.__version_info__ < (0, 11):  # Later versions may lack this option.
        options["xla_cpu_use_fusion_emitters"] = False
    return options


def _signature(step: Step, previous: Any) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(previous)
    return step, structure, *((leaf.shape, leaf.dtype) for leaf in leaves)


def _failure(error: Exception) -> Outcome:
    return Outcome("failed", str(error).partition("\n")[0])
