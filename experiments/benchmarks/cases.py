"""What a workload is made of, and what measuring it yields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

ACCURACY = 1e-6

Problem = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Run:
    """One jaxreg program. Later runs of a case are compared with its first.

    Attributes:
        name: The row's label.
        function: What is compiled and timed.
        args: Its arguments.
        answer: Picks from the result what the case's `violation` checks.
        at_most: The goal for this run's time, as a multiple of the first run's.
    """

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    answer: Callable[[Any], Any] | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Peer:
    """Another program's routine, in peers.R or peers_sklearn.py.

    Attributes:
        name: The routine's name there, and the row's label.
        exponent: The search for the loosest tolerance that passes starts at 10**exponent. `None`
            means that the routine runs at its defaults only.
        n_problems: How many problems of a batch to time; the time is scaled up to the whole.
        limit: The seconds after which a call is abandoned.
    """

    name: str
    exponent: int | None = None
    n_problems: int | None = None
    limit: float = 30


@dataclass(frozen=True)
class Case:
    """A problem, or a batch of them, with the programs that solve it.

    Attributes:
        runs: jaxreg's programs.
        shared: The arrays that all problems have in common.
        batched: The arrays with one slice for each problem.
        violation: The error of one problem's answer, computed in NumPy.
        peers: Other programs, the likely fastest first.
        accuracy: The largest violation at which a time counts.
    """

    runs: Sequence[Run]
    shared: Problem = field(default_factory=dict)
    batched: Problem = field(default_factory=dict)
    violation: Callable[[Problem, np.ndarray], float] | None = None
    peers: Sequence[Peer] = ()
    accuracy: float = ACCURACY

    @property
    def n_problems(self) -> int:
        """The size of the batch."""
        return max(map(len, self.batched.values()), default=1)

    def worst_violation(self, answers: np.ndarray, n_problems: int) -> float:
        """The largest violation among the first problems, whose flat answers lie end to end."""
        assert self.violation is not None
        violations = [
            self.violation({**self.shared, **{k: v[i] for k, v in self.batched.items()}}, answer)
            for i, answer in enumerate(np.asarray(answers, float).reshape(n_problems, -1))
        ]
        return float(np.nan_to_num(np.max(violations), nan=np.inf, posinf=np.inf))


@dataclass(frozen=True)
class Workload:
    """A case that is built on demand, in a process of its own.

    Attributes:
        build: Makes the case.
        speedup: The goal for the fastest peer's time, or the baseline's, over jaxreg's.
        over_glmnet: The goal for glmnet's time over jaxreg's.
        baseline: Another workload, to stand in for the peers.
        cores: If given, the process may use so many cores and is timed by the wall clock.
        grows: Whether the runs are a base size, ten times its n and ten times its p.
        seconds: The goal for jaxreg's time.
        megabytes: The goal for the process's peak memory.
        table: The data file that the case reads, if any.
        title: What the problem is, where the workload's name does not say.
    """

    build: Callable[[], Case]
    speedup: float | None = None
    over_glmnet: float | None = None
    baseline: str | None = None
    cores: int | None = None
    grows: bool = False
    seconds: float | None = None
    megabytes: float | None = None
    table: Path | None = None
    title: str = ""


@dataclass(frozen=True)
class Row:
    """One measurement. `counts` says whether its accuracy lets its time be compared."""

    workload: str
    program: str
    is_peer: bool = False
    setting: str = ""
    seconds: float | None = None
    violation: float | None = None
    counts: bool = False
    compile_seconds: float | None = None
    peak_mb: float | None = None
    working_mb: float | None = None
    at_most: float | None = None
    version: str = ""
    note: str = ""
