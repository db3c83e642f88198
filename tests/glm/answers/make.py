"""Write the JSON files here: `python -m tests.glm.answers.make`.

It needs R with glmnet, survival and jsonlite, CVXPY, and the shared data.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import cvxpy as cp
import numpy as np

from tests.glm import problems, survival
from tests.glm.problems import GROUPS, N, P, X, Y

HERE = Path(__file__).parent


def from_glmnet():
    data = {
        "X": X,
        "y": Y,
        "several": problems.SEVERAL,
        "weights": problems.WEIGHTS,
        "offset": problems.OFFSET,
        "visits": dict(zip("Xy", problems.doctor_visits(), strict=True)),
        "colon": dict(zip("Xy", problems.colon(), strict=True)),
    }
    run_r("glmnet", data)


def from_survival():
    times = {"distinct": survival.DISTINCT, "tied": survival.TIED}
    run_r("survival", {"X": X, "weights": survival.WEIGHTS, "offset": problems.OFFSET, **times})


def from_cv_glmnet():
    run_r("measures", {"X": X, "y": Y["binomial"], "folds": np.arange(N) % 5})


def run_r(name, data):
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(data, file, default=lambda array: np.asarray(array).tolist())
        file.flush()
        script, answers = HERE / f"{name}.R", HERE / f"{name}.json"
        subprocess.run(["Rscript", script, file.name, answers], check=True)


def group_lasso(family, lam, l1_ratio=1.0, nonneg=False):
    """The intercept and slopes, from an interior-point method."""
    coef, intercept, y = cp.Variable(P, nonneg=nonneg), cp.Variable(), Y[family]
    eta = X @ coef + intercept
    loss = cp.logistic(eta) - cp.multiply(y, eta) if family == "binomial" else (eta - y) ** 2 / 2
    members = [np.flatnonzero(label == GROUPS) for label in set(GROUPS)]
    norms = sum(np.sqrt(len(group)) * cp.norm(coef[group]) for group in members)
    penalty = l1_ratio * norms + (1 - l1_ratio) * cp.sum_squares(coef) / 2
    tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-12)
    cp.Problem(cp.Minimize(cp.sum(loss) / N + lam * penalty)).solve("CLARABEL", **tight)
    return [float(intercept.value), *coef.value]


def from_cvxpy():
    cases = [
        {"family": "gaussian"},
        {"family": "binomial"},
        {"family": "binomial", "l1_ratio": 0.6, "nonneg": True},
    ]
    lams = [0.2, 0.05, 0.01]
    answers = [
        case | {"lams": lams, "coef": [group_lasso(lam=lam, **case) for lam in lams]}
        for case in cases
    ]
    (HERE / "cvxpy.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    from_glmnet()
    from_survival()
    from_cv_glmnet()
    from_cvxpy()
