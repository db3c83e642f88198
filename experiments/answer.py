"""How `experiments.compare` ends: is there any component, which variables, and how stable."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxreg
from experiments import figures
from experiments.chains import Chain, Given, Outcome
from experiments.tables import write_csv
from jaxreg import plot

METHOD = "Cardinality PCA"
LONGEST_DEFAULT_LIST = 10
ADVICE = (
    "GAS-PCA asks which loadings differ from zero: use it when the true components may be sparse.\n"
    f"{METHOD} (cardinality_pca) asks which few variables carry the most variance: use it for a\n"
    "short list. Its length is your choice, and no evidence that the other loadings are zero."
)

_LEVEL, _N_PAIRS, _STABLE = 0.05, 25, 0.6
_CURVE_POINTS = 10
_TEST, _STABILITY = "component test", "stability"
_FILES = (
    "component_test.csv",
    "variables.csv",
    "variance_curve.csv",
    "variance_curve.png",
    "stability.png",
)


@dataclass(frozen=True)
class Question:
    """Which `m` of `p` variables make up each of `k` components?"""

    p: int
    k: int
    m: int
    seed: int

    @classmethod
    def about(cls, p: int, k: int, max_nonzero: int | None, seed: int) -> "Question":
        """By default a list holds ten variables, or an equal part of them all if that is less."""
        return cls(p, k, min(max_nonzero or min(LONGEST_DEFAULT_LIST, math.ceil(p / k)), p), seed)

    @property
    def curve_counts(self) -> list[int]:
        """The counts at which the curve of variance is drawn."""
        return sorted(
            {self.m, *np.geomspace(1, self.p, _CURVE_POINTS).round().astype(int).tolist()}
        )

    def method(self) -> Chain:
        """The cardinality method, as one of those compared."""
        return Given(self.m), self._fit

    def other_chains(self) -> dict[str, Chain]:
        """The rest of what the answer needs. The curve reuses the method's program."""
        curve = {f"curve {m}": (Given(m), self._fit) for m in self.curve_counts}
        return {_TEST: (self._test,), _STABILITY: (*self.method(), self._stability), **curve}

    def _fit(self, X: jax.Array, m: jax.Array | int) -> jaxreg.CardinalityFit:
        return jaxreg.cardinality_pca(X, self.k, m)

    def _test(self, X: jax.Array, _: None) -> jaxreg.ComponentTest:
        return jaxreg.component_test(jax.random.key(self.seed), X, self.k)

    def _stability(self, X: jax.Array, fit: jaxreg.CardinalityFit) -> jaxreg.Stability:
        def refit(rows: jax.Array) -> jaxreg.CardinalityFit:
            # The fit on all the rows is at hand, and need not be compiled again.
            return fit if len(rows) == len(X) else self._fit(rows, self.m)

        # One pair at a time, no refit waits for a slower one, and the program is smaller.
        key = jax.random.key(self.seed)
        return jaxreg.stability(key, refit, X, n_pairs=_N_PAIRS, batch_size=1)


def write(
    question: Question, outcomes: Mapping[str, Outcome], names: list[str], folder: Path
) -> tuple[str, list[str]]:
    """Write the answer's tables and figures. Returns its text, and the names of the files."""
    test, method, stable = outcomes[_TEST], outcomes[METHOD], outcomes[_STABILITY]
    p_values = np.asarray(test.results[-1].p_value) if test.results else None
    paragraphs, tables, pictures = [_verdict(p_values, test.reason)], {}, {}
    if p_values is not None:
        numbers = np.arange(1, question.k + 1)
        tables["component_test.csv"] = pd.DataFrame({"component": numbers, "p_value": p_values})
    if method.results:
        fit, found = method.results[-1], stable.results[-1] if stable.results else None
        tables["variables.csv"] = variables = _short_lists(fit, found, names)
        paragraphs.append(_introduction(question.m, found, stable.reason))
        paragraphs += [_listing(j, fit, variables, p_values) for j in range(question.k)]
        curve = {m: outcomes[f"curve {m}"] for m in question.curve_counts}
        fits = _stack([outcome.results[-1] for outcome in curve.values() if outcome.results])
        tables["variance_curve.csv"] = _curve_table(curve)
        pictures["variance_curve.png"] = lambda path: _draw_curve(fits, question.m, path)
        if found is not None:
            pictures["stability.png"] = lambda path: _draw_stability(found, names, path)
    else:
        paragraphs.append(f"There is no short list, since {METHOD} failed: {method.reason}")
    # What an earlier run wrote must not pass for a part of this answer.
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)
    for name, table in tables.items():
        write_csv(table, folder / name)
    for name, draw in pictures.items():
        draw(folder / name)
    return "\n\n".join([*paragraphs, ADVICE]), [*tables, *pictures]


def _verdict(p_values: np.ndarray | None, reason: str) -> str:
    if p_values is None:
        return f"The test for components failed: {reason}"
    count = int((p_values <= _LEVEL).sum())
    evidence = f"sign-flip test, p = {', '.join(f'{p:.2f}' for p in p_values)}"
    if count == 0:
        return (
            f"Nothing here: no component stands out from independent noise ({evidence}).\n"
            "Any method still returns variables, so do not read those below as a finding."
        )
    amount = f"{'at least ' * (count == len(p_values))}{count} component{'s' * (count > 1)}"
    return f"The table holds {amount}, if its rows are independent ({evidence})."


def _introduction(m: int, found: jaxreg.Stability | None, reason: str) -> str:
    text = f"{METHOD}, with {m} variable{'s' * (m > 1)} in a component (set by --max-nonzero).\n"
    if found is None:
        return f"{text}There are no stabilities, since half of the rows cannot be fitted: {reason}"
    failed = int(found.n_failed)
    text += (
        f"Stability is the fraction of {2 * _N_PAIRS - failed} half-samples that select the "
        f"variable; * marks {_STABLE} or more."
    )
    return f"{text} {failed} more could not be fitted." if failed else text


def _short_lists(
    fit: jaxreg.CardinalityFit, found: jaxreg.Stability | None, names: list[str]
) -> pd.DataFrame:
    """One row for each non-zero loading, the largest of each component first."""
    loadings = np.asarray(fit.loadings)
    frequency = np.full(loadings.shape, np.nan) if found is None else np.asarray(found.frequency)
    rows, columns = np.nonzero(loadings)
    order = np.lexsort((-np.abs(loadings[rows, columns]), columns))
    rows, columns = rows[order], columns[order]
    return pd.DataFrame(
        {
            "component": columns + 1,
            "variable": [names[row] for row in rows],
            "loading": loadings[rows, columns],
            "stability": frequency[rows, columns],
        }
    )


def _listing(
    j: int, fit: jaxreg.CardinalityFit, variables: pd.DataFrame, p_values: np.ndarray | None
) -> str:
    title = f"Component {j + 1}: {np.asarray(fit.variance_ratio)[j]:.1%} of the variance"
    if p_values is not None and p_values[j] > _LEVEL:
        title += " (not detected, so this list may be noise)"
    rows = variables[variables.component == j + 1]
    names = [_printable(name) for name in rows.variable]
    width = max(map(len, ["variable", *names]))
    lines = [title, f"  {'variable':<{width}}  loading  stability"]
    for name, loading, stability in zip(names, rows.loading, rows.stability, strict=True):
        shown = "" if np.isnan(stability) else f"{stability:9.2f}{' *' * (stability >= _STABLE)}"
        lines.append(f"  {name:<{width}}  {loading:7.3f}  {shown}".rstrip())
    return "\n".join(lines)


def _printable(name: str) -> str:
    """Line breaks and a terminal's control codes are shown as escapes, and not obeyed."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


def _curve_table(curve: Mapping[int, Outcome]) -> pd.DataFrame:
    rows = []
    for m, outcome in curve.items():
        row: dict[str, object] = {"nonzeros": m, "status": outcome.status}
        if outcome.results:
            ratios = np.asarray(outcome.results[-1].variance_ratio)
            row["adjusted_variance"] = ratios.sum()
            row |= {f"component_{j}": ratio for j, ratio in enumerate(ratios, start=1)}
        rows.append(row)
    return pd.DataFrame(rows)


def _stack(fits: list[jaxreg.CardinalityFit]) -> jaxreg.CardinalityFit:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *fits)


def _draw_curve(fits: jaxreg.CardinalityFit, m: int, path: Path) -> None:
    figure, axes = figures.grid(1, 1, size=(6, 3.8))
    ax = plot.variance(fits, ax=axes.item())
    ax.axvline(m, color="0.5", linestyle=":", linewidth=1)
    ax.set_title(f"{METHOD}; the dotted line marks the lists of {m}", loc="left", fontsize="medium")
    figures.save(figure, path)


def _draw_stability(found: jaxreg.Stability, names: list[str], path: Path) -> None:
    n_selected = np.asarray(found.fit.loadings).any(axis=1).sum()
    figure, axes = figures.grid(1, 1, size=(np.clip(2 + 0.16 * n_selected, 7, 15), 4.2))
    plot.stability(found, names=names, threshold=_STABLE, ax=axes.item())
    figures.save(figure, path)
