import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import RidgeCV, enet_path

from experiments.benchmarks import __main__ as command
from experiments.benchmarks import accuracy, comparisons, datasets, report
from experiments.benchmarks.cases import Peer, Row, Workload
from experiments.benchmarks.peers import loosest_passing, measure_peers
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y


def test_checks_pass_right_answers_and_fail_slightly_wrong_ones():
    lams, cov = np.array([1.0, 0.1]), np.corrcoef(X.T)
    tight = {"tol": 1e-12, "max_iter": 10_000}
    for check, problem, answer in [
        (
            accuracy.lasso_violation,
            {"X": X, "y": Y, "lams": lams, "l1_ratio": 0.5},
            enet_path(X, Y, l1_ratio=0.5, alphas=lams, **tight)[1].T,
        ),
        (
            accuracy.glasso_violation,
            {"cov": cov, "lam": 0.1},
            graphical_lasso(cov + 0.1 * np.eye(5), 0.1, enet_tol=1e-12, **tight)[1],
        ),
        (
            accuracy.loo_violation,
            {"loo": accuracy.ridge_loo(X, Y, lams)},
            RidgeCV(lams, store_cv_results=True).fit(X, Y).cv_results_.mean(0),
        ),
    ]:
        assert check(problem, answer.ravel()) < 1e-9
        assert check(problem, answer.ravel() * 1.0001) > 1e-6


@pytest.mark.parametrize("start", [-12, -9, -8, -3])
def test_the_search_ends_at_the_loosest_tolerance_that_passes(start):
    assert loosest_passing(lambda exponent: exponent <= -9, start) == -9


def test_verdicts_count_only_accurate_times_and_allow_for_absent_peers():
    ours = Row("w", "ours", seconds=1, counts=True)
    rough = Row("w", "glmnet", True, "default", seconds=2, violation=1e-3)
    accurate = Row("w", "glmnet", True, "1e-12", seconds=12, violation=1e-7, counts=True)
    faster = Row("w", "LARS", True, "default", seconds=4, counts=True, note="scaled up")
    absent = Row("w", "glmnet", True, note="absent: no Rscript")

    def cells(goal, *rows):
        table = report.summary(rows, {"w": Workload(None, goal, over_glmnet=10)})
        return [cell.strip() for cell in table.splitlines()[-1].split("|")[-5:-1]]

    assert cells(5, ours, rough, accurate, faster) == [
        "LARS 4000*",
        "4× (≥ 5 **missed**)",
        "12× (≥ 10 met)",
        "glmnet 2000 (1.0e-03)",
    ]
    assert cells(3, ours, absent, faster)[:2] == [
        "LARS 4000*; glmnet absent",
        "4× (≥ 3 not judged)",
    ]
    assert cells(3, dataclasses.replace(ours, counts=False), faster)[1] == "4× (**inaccurate**)"


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs Rscript on the PATH")
def test_a_peer_in_r_is_tightened_until_it_is_accurate():
    case = comparisons.precision_matrices(datasets.correlations(2, 10, 8), 0.02)
    case = dataclasses.replace(case, peers=[Peer("glassoFast", -2)])
    *_, row = measure_peers("w", case, "Rscript")
    if row.note.startswith("absent"):
        pytest.skip("needs glassoFast in R")
    assert row.counts
    assert float(row.setting) < 1e-4


def test_a_run_without_r_reports_saves_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command, "select_device", lambda *_, **__: None)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    pd.DataFrame(np.exp(X + Y[:, None] / 4)).to_csv(tmp_path / "sachs.csv.gz", index=False)
    flags = ["--data", str(tmp_path), "--out", str(tmp_path), "--rscript", "no-such-program"]
    assert command.main([*flags, "--only", "sachs"]) == 0
    rows = pd.read_csv(tmp_path / "results.csv")
    assert set(rows[rows.counts].program) == {"glasso", "quic", "sklearn glasso"}
    assert (rows[rows.counts].violation <= 1e-6).all()
    assert "glassoFast absent" in capsys.readouterr().out
    written = (tmp_path / "results.md").read_text(encoding="utf-8")

    assert command.main([*flags, "--only", "sachs"]) == 0
    assert (tmp_path / "results.md").read_text(encoding="utf-8") == written
    for name, message in {"W9": "no workload starts with W9", "colon": "does not exist"}.items():
        with pytest.raises(SystemExit, match=message):
            command.main([*flags, "--only", name])
    record = json.loads((tmp_path / "record.json").read_text())
    record["environment"]["jax"] = "0.1"
    (tmp_path / "record.json").write_text(json.dumps(record))
    with pytest.raises(SystemExit, match="another jax"):
        command.main([*flags, "--only", "sachs"])
