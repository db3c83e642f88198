"""Judge each of Torres's claims from paired differences over the draws of Σ."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import pandas as pd

from experiments.torres.simulation import AIC_METHOD, READINGS, RHOS, VARIANTS, P

MEASURES = (*READINGS, "nonzeros")
GLASSOS = tuple(f"glasso {rho}" for rho in RHOS)
# Standard errors that a difference must exceed. A claim has many settings, so each needs more.
_POOLED_BAR, _SETTING_BAR = 2, 3
_COMPARABLE_SHARE = 0.1

Cell = tuple[int, int, str]
"""n, k and a method."""


@dataclass(frozen=True)
class Claim:
    """A statement about the first cell of each pair minus the second.

    Attributes:
        mse_sign: The sign claimed for the difference in MSE, where the first cell is also claimed
            to be sparser. None claims instead that the two are comparable in both.
    """

    text: str
    pairs: list[tuple[Cell, Cell]]
    mse_sign: int | None


def claims(sample_sizes: list[int], components: list[int]) -> dict[str, Claim]:
    """The claims, each with the settings of a run that bear on it."""
    wide = list(product([n for n in sample_sizes if n < P], components))
    tall = list(product([n for n in sample_sizes if n > P], components))
    steps = list(product([n for n in sample_sizes if n < P], pairwise(components)))
    return {
        "a": Claim(
            "glasso beats Moore–Penrose",
            [((*at, glasso), (*at, "pinv")) for at in wide for glasso in GLASSOS],
            mse_sign=-1,
        ),
        "b": Claim(
            "fewer components: higher MSE",
            [((n, k, m), (n, more, m)) for n, (k, more) in steps for m in ("pinv", *GLASSOS)],
            mse_sign=1,
        ),
        "c": Claim(
            "larger ρ: lower MSE",
            [((*at, large), (*at, small)) for at in wide for small, large in pairwise(GLASSOS)],
            mse_sign=-1,
        ),
        "d": Claim(
            "n ≫ p: glasso is like the inverse",
            [((*at, glasso), (*at, "inverse")) for at in tall for glasso in GLASSOS],
            mse_sign=None,
        ),
        "e": Claim(
            "BIC beats AIC", [((*at, GLASSOS[0]), (*at, AIC_METHOD)) for at in wide], mse_sign=-1
        ),
    }


def judge(results: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The verdict on each claim, variant and measure; and the single settings behind each.

    The pooled difference is averaged over the settings within each draw, as they share that
    draw's Σ. It "holds" or "fails" if it is clear and no single setting clearly says the opposite.
    """
    by_cell = results.pivot(
        index="draw", columns=["variant", "n", "k", "method"], values=list(MEASURES)
    )
    to_judge = claims(sorted(results.n.unique()), sorted(results.k.unique()))
    verdicts, contrasts = [], []
    for (name, claim), variant, measure in product(to_judge.items(), VARIANTS, MEASURES):
        if not claim.pairs:
            continue
        values = by_cell[measure][variant]
        first, second = (values[list(cells)].to_numpy() for cells in zip(*claim.pairs, strict=True))
        sign = -1 if measure == "nonzeros" and claim.mse_sign else claim.mse_sign
        label = {"claim": name, "text": claim.text, "variant": variant, "measure": measure}
        settings = list(_settings(claim, first, second, sign))
        contrasts += [label | setting for setting in settings]
        sides = [setting["side"] for setting in settings]
        pooled = _compare(first.mean(axis=1), second.mean(axis=1), sign, _POOLED_BAR)
        tally = {"settings": len(sides), "for": sides.count(1), "against": sides.count(-1)}
        verdicts.append(label | {"verdict": _verdict(pooled.pop("side"), sides)} | pooled | tally)
    return pd.DataFrame(verdicts), pd.DataFrame(contrasts)


def solver_agreement(results: pd.DataFrame) -> pd.DataFrame:
    """By variant: of the pairs of glasso and QUIC fits, how many agree, and the largest MSE gap."""
    indexed = results.set_index(["variant", "n", "k", "draw"])
    by_method = dict(iter(indexed.groupby("method")[list(MEASURES)]))
    gaps = pd.concat(by_method[f"glasso {rho}"] - by_method[f"quic {rho}"] for rho in RHOS).abs()
    gaps = gaps.assign(same=gaps.nonzeros == 0, mse=gaps[list(READINGS)].max(axis=1))
    return gaps.groupby("variant", sort=False).agg(
        pairs=("same", "size"), same_nonzeros=("same", "sum"), largest_mse_gap=("mse", "max")
    )


def _settings(
    claim: Claim, first: np.ndarray, second: np.ndarray, sign: int | None
) -> Iterator[dict[str, object]]:
    for ((n, k, method), (_, other_k, other)), a, b in zip(
        claim.pairs, first.T, second.T, strict=True
    ):
        cells = {"n": n, "k": k, "method": method, "minus_k": other_k, "minus_method": other}
        yield cells | _compare(a, b, sign, _SETTING_BAR)


def _compare(
    first: np.ndarray, second: np.ndarray, sign: int | None, bar: float
) -> dict[str, float]:
    """The mean paired difference, and its side: 1 for the claim, −1 against it, 0 if unclear."""
    fitted = np.isfinite(first - second)
    differences = (first - second)[fitted]
    if len(differences) < 2:
        return {"difference": np.nan, "stderr": np.nan, "draws": len(differences), "side": 0}
    mean, stderr = differences.mean(), differences.std(ddof=1) / np.sqrt(len(differences))
    # The floor of 1 is the noise variance for an MSE, and a single loading for a count.
    margin = max(_COMPARABLE_SHARE * second[fitted].mean(), 1)
    lead = margin - abs(mean) if sign is None else sign * mean
    side = np.sign(lead) if abs(lead) > bar * stderr else 0
    return {"difference": mean, "stderr": stderr, "draws": len(differences), "side": int(side)}


def _verdict(pooled: float, sides: list[object]) -> str:
    evidence = {pooled, *sides} - {0}
    if len(evidence) == 2:
        return "mixed"
    return {1.0: "holds", -1.0: "fails", 0.0: "unclear"}[pooled]
