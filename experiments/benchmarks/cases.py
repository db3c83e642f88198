"""What a workload is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ACCURACY = 1e-6

# By name: numbers, words, arrays of up to two axes, and sparse matrices.
Problem = Mapping[str, Any]
Violation = Callable[[Problem, np.ndarray], float]


@dataclass(frozen=True)
class Run:
    """One jaxreg program. The peers, and a case's later runs, are compared with its first run.

    Attributes:
        name: The label in the tables.
        function: What is timed.
        args: Its arguments.
        answer: Picks from the result what the case's `violation` checks.
        jit: Whether to compile the whole function. If not, it is a plain call.
    """

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    answer: Callable[[Any], Any] | None = None
    jit: bool = True


@dataclass(frozen=True)
class Peer:
    """Another package's routine, in peers.R or peers_python.py.

    Attributes:
        name: The routine's name there. Its first word is the package.
        exponent: The search for the loosest tolerance that passes starts at 10**exponent. `None`
            means that the routine runs at its defaults only.
        n_problems: How many problems of a batch to time; the time is scaled up to the whole.
        limit: The seconds after which a call is abandoned.
        warm_up: Whether a first call imports or compiles something, and so must not be timed.
    """

    name: str
    exponent: int | None = None
    n_problems: int | None = None
    limit: float = 60
    warm_up: bool = False


@dataclass(frozen=True)
class Case:
    """A problem, or a batch of them, with the programs that solve it.

    Attributes:
        runs: jaxreg's programs.
        shared: What all problems have in common.
        batched: The arrays with one slice for each problem.
        violation: The error of one problem's flat answer, computed in NumPy.
        peers: Other programs, the likely fastest first.
        accuracy: The largest violation at which a time counts.
        n_checked: If given, only so many problems of a batch have their answers checked.
    """

    runs: Sequence[Run]
    shared: Problem = field(default_factory=dict)
    batched: Problem = field(default_factory=dict)
    violation: Violation | None = None
    peers: Sequence[Peer] = ()
    accuracy: float = ACCURACY
    n_checked: int | None = None

    @property
    def n_problems(self) -> int:
        """The size of the batch."""
        return max(map(len, self.batched.values()), default=1)

    def accepts(self, violation: float | None) -> bool:
        """Whether an answer with this violation is accurate enough for its time to count."""
        return bool((violation or 0) <= self.accuracy)

    def worst_violation(self, answers: Any, n_problems: int) -> float | None:
        """The largest violation among the first problems, whose flat answers lie end to end."""
        if self.violation is None:
            return None
        checked = np.asarray(answers, float).reshape(n_problems, -1)[: self.n_checked]
        violations = [
            self.violation({**self.shared, **{k: v[i] for k, v in self.batched.items()}}, answer)
            for i, answer in enumerate(checked)
        ]
        return float(np.nan_to_num(np.max(violations), nan=np.inf, posinf=np.inf))


@dataclass(frozen=True)
class Workload:
    """A case that is built on demand, in a process of its own.

    Attributes:
        name: What `--only` calls it.
        title: What the tables call it.
        build: Makes the case.
        goal: For the fastest accurate peer's time, or the baseline's, over jaxreg's.
        table: One of `datasets.TABLES`, whose X and y are then the arguments of `build`.
        baseline: Another workload, to stand in for the peers.
        cores: If given, the process may use so many cores and is timed by the wall clock.
        jax_series: If given, as in "0.12", the workload runs only with that JAX.
        own_goal: For the time of the case's second run over that of its first.
        float32: Whether JAX is left at its default float type.
    """

    name: str
    title: str
    build: Callable[..., Case]
    goal: float | None = None
    table: str | None = None
    baseline: str | None = None
    cores: int | None = None
    jax_series: str = ""
    own_goal: float | None = None
    float32: bool = False
