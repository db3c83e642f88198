import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA

from experiments.recovery import held_out, short_lists, uncertainty
from experiments.recovery.methods import DEFAULT
from experiments.recovery.models import MODELS, score
from experiments.recovery.simulation import draw_stack
from experiments.repetitions import repeat
from tests.experiments.studies import run_study


@pytest.mark.parametrize(
    ("name", "eigenvalues"),
    [
        ("LW-100", [100, 60, 30, 10]),
        ("Iso", [21, 11, 1]),
        ("Overlap", [21, 11, 1]),
        ("Decay", [21, 11, 1]),
        ("Dense", [21, 11, 1]),
        ("Heavy-tails", [21, 11, 1]),
    ],
)
def test_a_models_truth_is_its_leading_eigenvectors(name, eigenvalues):
    X, truth = MODELS[name].sample(np.random.default_rng(0), 50_000, min(MODELS[name].p, 20))
    pca = PCA(len(eigenvalues)).fit(X)
    np.testing.assert_allclose(pca.explained_variance_, eigenvalues, rtol=0.1)
    np.testing.assert_allclose(
        np.abs(pca.components_[:-1] @ truth), np.eye(len(truth.T)), atol=0.03
    )


def test_scores_match_columns_and_count_an_empty_one_as_a_right_angle():
    truth = np.eye(4, 2)
    assert score(-3 * truth[:, ::-1], truth) == {
        "angle": 0,
        "tpr": 1,
        "fpr": 0,
        "exact": 1,
        "empty": 0,
    }
    half_right = np.array([[0, 1], [0, 0], [0, 1], [0, 0]])
    expected = {"angle": (45 + 90) / 2, "tpr": 1 / 2, "fpr": 1 / 6, "exact": 0, "empty": 1 / 2}
    assert score(half_right, truth) == pytest.approx(expected)
    assert score(half_right, 0 * truth) == {"fpr": 1 / 4, "exact": 1 / 2, "empty": 1 / 2}
    assert score(np.nan * truth, truth) == {}


def test_explained_variance_counts_a_repeated_component_once():
    repeated = np.array([[1.0, 2.0, 0.0], [0.0, 0.0, 0.0]])
    assert held_out.explained(repeated, np.array([[3.0, 4.0]]))["explained"] == pytest.approx(0.36)


def test_test_rows_are_scaled_by_the_training_rows_alone():
    rows = np.column_stack([np.arange(9.0) ** 2, np.full(9, 0.1)])
    train, test, _ = held_out.split(held_out.Table(rows, 4, standardize=True), 0, 0)
    np.testing.assert_allclose(
        [train.mean(axis=0), train.std(axis=0)], [[0, 0], [1, 0]], atol=1e-12
    )
    together = np.sort(np.concatenate([train, test])[:, 0])
    assert np.corrcoef(together, rows[:, 0])[0, 1] == pytest.approx(1)


def test_repeat_equals_a_loop():
    X = np.arange(6.0).reshape(3, 2)
    run = repeat(lambda row, *, power: (row**power).sum(), X, power=2)
    np.testing.assert_array_equal(run.value, [1, 13, 41])


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recovery") / "out"
    run = run_study("recovery", folder, "--quick")
    assert run.returncode == 0, run.stderr
    return folder


def test_quick_run_scores_every_method(quick):
    assert {path.stem for path in quick.glob("*.png")} == {"angles", "held_out", "loadings"}
    summary = pd.read_csv(quick / "summary.csv").set_index(["model", "method"])
    iso, dense = summary.loc["Iso"], summary.loc["Dense"]
    assert len(iso) == 12
    assert iso.angle[DEFAULT] < iso.angle["PCA"]
    assert dense.angle[DEFAULT] > dense.angle["PCA"]
    assert iso.edges["GAS-PCA pinv"] == 50 * 49 / 2
    pd.testing.assert_series_equal(
        iso.loc["GAS-PCA glasso"], iso.loc["GAS-PCA quic"], check_names=False
    )


def pca_share(table):
    train, test, _ = held_out.split(table, 0, 0)
    return np.sum(PCA(2).fit(train).transform(test) ** 2) / np.sum(test**2)


def test_pca_rows_match_scikit_learn(quick):
    X, truths, _ = draw_stack("Iso", 0, range(2))
    expected = [score(PCA(2).fit(X[i]).components_.T, truths[i])["angle"] for i in range(2)]
    found = pd.read_csv(quick / "results.csv").query("model == 'Iso' and method == 'PCA'")
    np.testing.assert_allclose(found.angle, expected)

    found = pd.read_csv(quick / "held_out.csv").query("method == 'PCA' and split == 0")
    assert found.explained.item() == pytest.approx(pca_share(held_out.bundled_tables()["digits"]))


def test_curves_keep_to_their_limits_on_nonzeros(quick):
    limited = pd.read_csv(quick / "held_out.csv").query("setting >= 1")
    assert (limited.nonzeros <= limited.setting).all()
    small = limited.query("setting < 10 and method == @DEFAULT")
    np.testing.assert_array_equal(small.nonzeros, small.setting)


@pytest.mark.slow
def test_a_users_table_is_read_as_the_flags_say(quick):
    rows = held_out.bundled_tables()["digits"].rows[:80]
    data, folder = quick.parent / "$mine^$.csv", quick.parent / "mine"
    pd.DataFrame(rows).add_prefix("x").assign(label="a").to_csv(data, sep=";", index=False)
    flags = ["--quick", "--data", str(data), "--sep", ";", "--drop", "label"]

    refused = run_study("recovery", folder, *flags, "--components", "39")
    assert refused.stderr.endswith("allow at most 38 components, not 39\n")
    run = run_study("recovery", folder, *flags)
    assert run.returncode == 0, run.stderr
    found = pd.read_csv(folder / "held_out.csv").query("method == 'PCA' and split == 0")
    assert found.explained.item() == pytest.approx(pca_share(held_out.Table(rows, 40, False)))


def test_the_quick_run_checks_the_short_lists_too(quick):
    claims = pd.read_csv(quick / "short_lists" / "claims.csv").set_index(["claim", "case"])
    assert claims.holds["counts that miss exhaustive search", "wine"]
    assert claims.measured["coverage of non-zeros, %", "Iso"] > 80
    assert claims.measured["least lead over scikit-learn, train, points", "wine"] > 0


def test_the_first_parts_record_has_the_released_settings_so_that_old_folders_resume(quick):
    released = "quick seed device data components drop standardize sep decimal encoding skip_rows "
    released += "header row_names study draws splits"
    assert set(json.loads((quick / "record.json").read_text())["settings"]) == set(released.split())


def test_a_figure_beyond_its_bound_is_reported_as_a_miss():
    def summaries(**changes):
        row = {"model": "Iso", "rows": "Gaussian", "table": "wine", "right": 95, "too_many": 5}
        row |= {"fpr_raw": 2, "fpr_capped": 2, "covered_nonzero": 95, "covered_zero": 95}
        row |= {"found": 3, "best": 3, "train_jaxreg": 2, "test_jaxreg": 2}
        row |= {"train_sklearn": 1, "test_sklearn": 1} | changes
        cases = {"detection": {"model": "Noise"}, "capping": {"rows": "t5"}}
        return {
            name: pd.DataFrame([row, row | cases[name]] if name in cases else [row])
            for name in (*cases, "intervals", "exhaustive", "variance")
        }

    assert short_lists.judge(summaries()).holds.all()
    misses = {"right": 89, "too_many": 8, "fpr_capped": 3.1, "covered_nonzero": 89, "found": 2.9}
    misses |= {"covered_zero": np.nan, "train_jaxreg": 1, "test_jaxreg": 0.5}
    for column, value in misses.items():
        assert (~short_lists.judge(summaries(**{column: value})).holds).sum() == 1


def test_each_kind_of_rows_has_the_feature_that_it_is_named_for():
    noise = {rows: uncertainty.draw("Noise", rows, 0, range(200))[0] for rows in uncertainty.ROWS}
    assert abs(stats.kurtosis(noise["Gaussian"], axis=None)) < 0.1
    assert stats.kstest(noise["t5"][..., 0].ravel() * (5 / 3) ** 0.5, "t", (5,)).pvalue > 0.01
    variances = (noise["unequal"] / noise["Gaussian"]) ** 2
    np.testing.assert_allclose([variances.min(), variances.max()], [0.2, 5], rtol=0.01)
    dependent = noise["dependent"]
    assert np.mean(dependent[:, 1:] * dependent[:, :-1]) == pytest.approx(0.3, abs=0.01)
