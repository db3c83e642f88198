"""The aims, which were set before the study was run, and whether it meets them."""

import pandas as pd

# The tests are known to fail in these, which the study includes to show by how much.
_DENSE = ["ten weak confounders", "effects fall as 1/√j"]


def verdicts(slopes: pd.DataFrame, treatment: pd.DataFrame, edges: pd.DataFrame) -> pd.DataFrame:
    """For each aim, its limits and the range that was found over its settings."""
    power = slopes[slopes.signal == "10 slopes"].set_index("design").power
    aims = {
        "slopes: coverage of those that are not zero": (slopes.cover_active, 0.93, 1),
        "slopes: coverage of zeros": (slopes.cover_null, 0.94, 0.97),
        "slopes: family-wise error rate": (slopes.fwer, 0, 0.08),
        "slopes: false discovery rate": (slopes.fdr, 0, 0.12),
        "slopes: power on Toeplitz 0.5": (power.filter(["Toeplitz 0.5"]), 0.85, 1),
        "slopes: power on equicorrelated 0.8": (power.filter(["equicorrelated 0.8"]), 0.45, 1),
        "treatment: coverage": (treatment.cover[~treatment.confounding.isin(_DENSE)], 0.9, 1),
        "edges: size": (edges["size"], 0.035, 0.055),
        "edges: false discovery rate": (edges.fdr, 0, 0.1),
        "edges: power on the band": (edges.power[edges.graph == "band"], 0.95, 1),
    }
    rows = [
        (aim, low, high, found.min(), found.max(), low <= found.min() and found.max() <= high)
        for aim, (found, low, high) in aims.items()
    ]
    return pd.DataFrame(rows, columns=["aim", "from", "to", "least", "most", "met"])
