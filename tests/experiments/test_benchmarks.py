import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import Lasso, RidgeCV, enet_path

from experiments.benchmarks import __main__ as command
from experiments.benchmarks import accuracy, datasets, peers_python, records, report
from experiments.benchmarks.cases import Peer, Workload
from experiments.benchmarks.peers import loosest_passing, measure_peers
from experiments.benchmarks.records import Record
from experiments.benchmarks.workloads import GROUPS, graphs, sweeps
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y


def test_checks_pass_right_answers_and_fail_slightly_wrong_ones():
    lams, cov = np.array([1.0, 0.1]), np.corrcoef(X.T)
    tight = {"tol": 1e-12, "max_iter": 10_000}
    weights = np.linspace(0.1, 3, len(Y))
    weighted = Lasso(0.1, **tight).fit(X, Y, sample_weight=weights)
    for check, problem, answer in [
        (
            accuracy.lasso_violation,
            {"X": X, "y": Y, "lams": lams, "l1_ratio": 0.5},
            enet_path(X, Y, l1_ratio=0.5, alphas=lams, **tight)[1].T,
        ),
        (
            accuracy.weighted_violation,
            {"family": "gaussian", "X": X, "y": Y, "weights": weights, "lams": lams[1:]},
            np.r_[weighted.intercept_, weighted.coef_],
        ),
        (
            accuracy.glasso_violation,
            {"cov": cov, "lams": lams[1:]},
            graphical_lasso(cov + 0.1 * np.eye(5), 0.1, enet_tol=1e-12, **tight)[1],
        ),
        (
            accuracy.relative_error,
            {"expected": accuracy.ridge_loo(X, Y, lams)},
            RidgeCV(lams, store_cv_results=True).fit(X, Y).cv_results_.mean(0),
        ),
    ]:
        assert check(problem, answer.ravel()) < 1e-9
        assert check(problem, answer.ravel() * 1.0001) > 1e-6


@pytest.mark.parametrize("start", [-12, -9, -8, -3])
def test_the_search_ends_at_the_loosest_tolerance_that_passes(start):
    assert loosest_passing(lambda exponent: exponent <= -9, start) == -9


def test_verdicts_count_only_accurate_times_and_allow_for_absent_peers():
    ours = Record("w", "ours", seconds=1, counts=True)
    rough = Record("w", "glmnet", "default", seconds=2, violation=1e-3)
    accurate = Record("w", "glmnet", "1e-12", seconds=12, violation=1e-7, counts=True)
    faster = Record("w", "LARS", "default", seconds=4, counts=True, note="scaled up")
    absent = Record("w", "glmnet", "default", note=records.ABSENT)

    def cells(kind, goal, *known):
        table = report.table(kind, [Workload("w", "W", None, goal)], known)
        return [cell.strip() for cell in table.splitlines()[2].split("|")[2:-1]]

    assert cells("goals", 3, ours, rough, accurate, faster) == ["LARS", "4", "3", "met"]
    assert cells("goals", 5, ours, rough, accurate, faster)[-1] == "**missed**"
    assert cells("goals", 3, ours, absent, faster)[-1] == "not judged"
    assert cells("goals", 3, ours, replace(faster, machine="another"))[-1] == "not judged"
    assert cells("goals", 3, replace(ours, counts=False), faster)[1] == "**inaccurate**"
    assert cells("speedups", 3, ours, rough, accurate, faster)[2:5] == ["4", "LARS (scaled)", "2"]


@pytest.mark.parametrize("path", report.PAGES, ids=lambda path: path.name)
def test_the_pages_show_the_stored_results(path):
    """If this fails, run `python -m experiments.benchmarks.report`."""
    page, known = path.read_text("utf-8"), records.read(records.STORED)
    assert report.filled(page, known) == page
    doubled = [replace(record, first_seconds=2 * (record.first_seconds or 0)) for record in known]
    assert report.filled(page, doubled) != page


def test_names_are_distinct_and_every_stored_record_has_a_workload():
    names = [workload.name for group in GROUPS.values() for workload in group]
    assert len({*names, *GROUPS}) == len(names) + len(GROUPS)
    assert {record.workload for record in records.read(records.STORED)} <= set(names)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs Rscript on the PATH")
def test_a_peer_in_r_is_tightened_until_it_is_accurate():
    case = graphs.graphs(datasets.correlations(2, 10, 8), 0.02)
    *_, record = measure_peers(replace(case, peers=[Peer("glassoFast", -2)]), ["Rscript"])
    if record.note == records.ABSENT:
        pytest.skip("needs glassoFast in R")
    assert record.counts
    assert float(record.tolerance) < 1e-4


@pytest.mark.slow
def test_a_sweep_and_its_peer_choose_the_same_penalties_and_pass_the_check():
    case = sweeps.cv_responses((120, 20, 3))
    run = case.runs[0]
    ours = run.answer(run.function(*run.args))
    problems = [{**case.shared, "y": y} for y in case.batched["y"]]
    theirs = peers_python._BATCH_ROUTINES[case.peers[0].name](problems, 1e-12)
    np.testing.assert_allclose(ours, theirs, atol=1e-7)
    assert case.worst_violation(ours, 3) < 1e-9 < case.worst_violation(1.0001 * ours, 3)


def test_a_run_replaces_its_own_records_and_keeps_the_others(tmp_path, capsys):
    pd.DataFrame(np.exp(X + Y[:, None] / 4)).to_csv(tmp_path / "sachs.csv.gz", index=False)
    out = tmp_path / "results.jsonl"
    kept = [Record("graph-of-200", "glasso"), Record("graph-sachs", "glassoFast", "1e-5", 1.0)]
    records.write(out, [*kept, Record("graph-sachs", "outdated")])
    flags = ["--data", str(tmp_path), "--out", str(out), "--only"]
    assert command.main([*flags, "graph-sachs", "graph-colon"]) == 0
    assert "skipped, needs --data with colon.csv.gz" in capsys.readouterr().err
    known = records.read(out)
    new = [record for record in known if record not in kept]
    assert len(known) == len(new) + len(kept)
    assert {record.program for record in new} == {"glasso", "quic", "scikit-learn glasso"}
    assert all(record.violation <= 1e-6 for record in new if record.tolerance != "default")

    assert command.main([*flags, "graph-sachs", "--minutes", "-1"]) == 0
    assert "To go on: --only graph-sachs" in capsys.readouterr().err
    assert records.read(out) == known
    with pytest.raises(SystemExit, match="no workload or group is called W9"):
        command.main([*flags, "W9"])


def test_a_peer_that_is_judged_by_a_numpy_number_can_be_stored():
    case = graphs.graphs(datasets.correlations(1, 10, 4), 0.1)
    lenient = replace(case, peers=[Peer("scikit-learn glasso")], accuracy=np.float64(1))
    (record,) = measure_peers(lenient, [sys.executable])
    assert json.loads(record.line())["counts"] is True
