import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from experiments.torres.simulation import AIC_METHOD, VARIANTS, coefficients, draw_sample
from experiments.torres.verdicts import GLASSOS, MEASURES, judge
from tests.experiments.studies import run_study


def invented(effect):
    """Results in which every measure is 100 + effect(n, k, method), plus shared and own noise."""
    rng, rows = np.random.default_rng(0), []
    shared = 10 * rng.standard_normal(30)
    for n, k, variant in product((30, 40, 1000), (5, 10), VARIANTS):
        for method in ("pinv" if n < 50 else "inverse", *GLASSOS, AIC_METHOD):
            values = 100 + effect(n, k, method) + shared + 0.1 * rng.standard_normal(30)
            labels = {"n": n, "k": k, "variant": variant, "method": method, "draw": range(30)}
            rows.append(pd.DataFrame(labels | dict.fromkeys(MEASURES, values)))
    return pd.concat(rows)


@pytest.mark.parametrize(
    ("claim", "effect", "on_mse", "on_nonzeros"),
    [
        ("a", lambda n, k, method: method == "pinv", "holds", "holds"),
        ("a", lambda n, k, method: -(method == "pinv"), "fails", "fails"),
        ("a", lambda n, k, method: (method == "pinv") * (n - 32), "mixed", "mixed"),
        ("b", lambda n, k, method: -k, "holds", "fails"),
        ("c", lambda n, k, m: -GLASSOS.index(m) if m in GLASSOS else 0, "holds", "holds"),
        ("d", lambda n, k, method: 5 * (method == "inverse"), "holds", "holds"),
        ("d", lambda n, k, method: -20 * (method == "inverse"), "fails", "fails"),
        ("e", lambda n, k, method: method == AIC_METHOD, "holds", "holds"),
    ],
)
def test_verdicts_follow_planted_effects(claim, effect, on_mse, on_nonzeros):
    verdicts = judge(invented(effect))[0].query("claim == @claim")
    assert set(verdicts.query("measure != 'nonzeros'").verdict) == {on_mse}
    assert set(verdicts.query("measure == 'nonzeros'").verdict) == {on_nonzeros}


def test_identical_methods_give_no_verdict():
    results = invented(lambda *cell: 0).assign(**dict.fromkeys(MEASURES, 3.0))
    assert set(judge(results)[0].query("claim != 'd'").verdict) == {"unclear"}


def test_standard_errors_are_those_of_a_paired_t_test():
    results = invented(lambda n, k, method: method == AIC_METHOD)
    by_draw = results.query("variant == 'P' and n < 50").pivot_table("pcr", "draw", "method")
    row = judge(results)[0].set_index(["claim", "variant", "measure"]).loc["e", "P", "pcr"]
    expected = stats.ttest_rel(by_draw[GLASSOS[0]], by_draw[AIC_METHOD]).statistic
    assert row.difference / row.stderr == pytest.approx(expected)


def test_the_three_readings():
    rng = np.random.default_rng(0)
    X, y, beta = rng.normal(size=(9, 3)), rng.normal(size=9), np.array([2.0, 3.0, 5.0])
    Q = np.array([[0, 0], [-0.6, 0], [0.8, 0]])
    b = coefficients(Q, beta, X, y)
    np.testing.assert_allclose(b["pad"], [0, 1.2, -1.6])
    np.testing.assert_allclose(b["proj"], [0, -1.32, 1.76])
    np.testing.assert_allclose(
        b["pcr"], Q @ LinearRegression(fit_intercept=False).fit(X @ Q, y).coef_
    )


def test_a_draw_does_not_depend_on_its_batch():
    np.testing.assert_array_equal(draw_sample(0, 40, range(3)).X[2], draw_sample(0, 40, [2]).X[0])


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torres") / "out"
    run = run_study("torres", folder, "--quick")
    assert run.returncode == 0, run.stderr
    return folder


@pytest.fixture
def results(quick):
    return pd.read_csv(quick / "results.csv").set_index(["variant", "method"]).sort_index()


def test_quick_run_writes_everything_from_two_devices(quick, results):
    assert json.loads((quick / "record.json").read_text())["environment"]["device_count"] == 2
    assert {path.name for path in quick.glob("*.png")} == {"n40.png", "loadings.png"}
    assert set(results.status) <= {"OK", "EMPTY_COMPONENT"}
    assert len(results.index.unique()) == 6 + 8 * len(VARIANTS)
    assert (results.loc["S", "pinv"].edges == 50 * 49 / 2).all()
    assert (results.loc["S", "glasso 0.05"].edges < 10).all()


def test_pca_baseline_matches_scikit_learn(results):
    sample = draw_sample(0, 40, range(4))
    for i, found in enumerate(results.loc["baseline", "PCA"].sort_values("draw").proj):
        Q = PCA(5).fit(sample.X[i]).components_.T
        errors = sample.y_test[i] - sample.X_test[i] @ Q @ Q.T @ sample.beta
        assert found == pytest.approx(np.mean(errors**2))


def test_a_plain_svd_turns_empty_components_into_the_first_axes(results):
    np.testing.assert_allclose(
        results.loc["S", "glasso 0.05"]["pad"], results.loc["baseline", "zero"]["pad"]
    )
    axes = results.loc["baseline", "first axes"]
    np.testing.assert_allclose(results.loc["P", "glasso 0.05"]["pad"], axes["pad"])
    assert (results.loc["R", "glasso 0.05"].own_axis == 0).all()


def test_glasso_and_quic_agree(results):
    for variant in ("S", "L"):
        glasso, quic = (results.loc[variant, f"{solver} 0.01"] for solver in ("glasso", "quic"))
        np.testing.assert_allclose(glasso[list(MEASURES)], quic[list(MEASURES)], rtol=1e-5)


@pytest.mark.slow
def test_lost_work_is_redone_with_the_same_result(quick):
    before = {path: path.read_bytes() for path in quick.glob("*.csv")}
    for path in [*before, quick / "units" / "n40-0.json"]:
        path.unlink()
    assert run_study("torres", quick, "--quick").returncode == 0
    assert {path: path.read_bytes() for path in quick.glob("*.csv")} == before
