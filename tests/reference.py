"""Public data sets and R's and NIST's answers on them, read from a folder beside the checkout."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
_ABSENT = f"the reference data are not in {SHARED}"


def data_path(name):
    path = SHARED / "data" / name
    assert path.exists(), _ABSENT
    return path


def table(name):
    return pd.read_csv(data_path(name))


def files(*methods):
    """One pytest parameter for each reference file of these methods, or one skip."""
    specs = [json.loads(path.read_text()) for path in sorted(SHARED.glob("reference/*.json"))]
    shared = pytest.mark.shared
    found = [pytest.param(s, id=s["id"], marks=shared) for s in specs if s["method"] in methods]
    return found or [pytest.param(None, marks=[shared, pytest.mark.skip(reason=_ABSENT)])]


def design(spec):
    """X and y (or None) as a reference file describes them."""
    data, steps = spec["data"], spec["preprocessing"]
    frame = table(Path(data["file"]).name)
    names = data["x_columns"] or [c for c in frame if c not in (data["x_all_except"] or [])]
    if data["row_flag"]:
        frame = frame[frame[data["row_flag"]] == 1]
    response = data["y_column"]
    frame = frame[: data["first_rows"]].dropna(subset=names + [response] * bool(response))
    X = frame[names].to_numpy(float)
    X = {
        "none": lambda: X,
        "log10": lambda: np.log10(X),
        "exp_minus_quarter": lambda: np.exp(-X / 4),
        "powers": lambda: X ** np.arange(1, steps["degree"] + 1),
    }[steps["x_transform"] or "none"]()
    if steps["x_scale"] in ("zscore", "unit_norm"):
        X = (X - X.mean(0)) / X.std(0) / (np.sqrt(len(X)) if steps["x_scale"] == "unit_norm" else 1)
    return X, frame[response].to_numpy(float) if response else None


def covariance(spec):
    """The matrix S of a reference file."""
    X, _ = design(spec)
    if spec["data"]["kind"] == "matrix":
        return X
    by_name = {"correlation": np.corrcoef, "covariance": functools.partial(np.cov, bias=True)}
    return by_name[spec["preprocessing"]["matrix"]](X.T)


def dense(sparse):
    """Expand a stored sparse vector or symmetric matrix."""
    if "index" in sparse:
        vector = np.zeros(sparse["size"])
        vector[sparse["index"]] = sparse["value"]
        return vector
    matrix = np.zeros((sparse["size"],) * 2)
    matrix[sparse["row"], sparse["col"]] = matrix[sparse["col"], sparse["row"]] = sparse["value"]
    return matrix
