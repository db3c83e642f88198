"""Paths and the choice of a penalty, against R and against sums written out in NumPy.

Nearly all share one shape: 12 variables and 8 penalties.
"""

import json
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import graphical_lasso

import jaxreg
from jaxreg import Status
from jaxreg._glasso.api import as_graph_settings
from jaxreg._glasso.criteria import by_stars, instability
from jaxreg._glasso.subsets import Subsets
from jaxreg._glasso.trials import GraphTask, try_grid
from tests.glasso.graphs import assert_optimal, padded, sample_correlation
from tests.problems import assert_derivative_matches_differences, no_compilation

FOLDER = Path(__file__).with_name("r_answers")
R = json.loads((FOLDER / "selection.json").read_text())
GLASSOFAST = json.loads((FOLDER / "precision.json").read_text())["cases"]
X, LAMS = np.array(R["X"]), np.array(R["lams"])
# Long enough that no criterion chooses an end of it.
LONG = np.geomspace(4, 0.004, 8)
CORR, KEY = np.corrcoef(X.T), jax.random.key(0)


@pytest.mark.parametrize("case", GLASSOFAST)
def test_fits_and_paths_equal_glassofast(case):
    cov, lams, expected = (np.array(case[name]) for name in ("cov", "lams", "precisions"))
    diagonal = {"penalize_diagonal": case["penalize_diagonal"]}
    path = jaxreg.glasso_path(cov, np.resize(lams, 8), **diagonal)
    assert_allclose(path.precision, np.resize(expected, (8, 12, 12)), rtol=1e-5, atol=1e-6)
    for solve in (jaxreg.glasso, jaxreg.quic):
        fits = [np.asarray(solve(padded(cov), lam, **diagonal).precision)[:12, :12] for lam in lams]
        assert_allclose(fits, expected, rtol=1e-5, atol=1e-6)
        assert_array_equal(np.array(fits) == 0, expected == 0)


def test_the_grid_is_that_of_huge_and_starts_where_the_first_edge_enters():
    lams = np.asarray(jaxreg.glasso_lams(CORR, n_lams=8, min_ratio=0.05))
    assert_allclose(lams, LAMS, rtol=1e-9)
    path = jaxreg.glasso_path(CORR, lams[0] * np.resize([1, 0.999], 8))
    assert_array_equal(path.n_edges, [0, 1] * 4)


@pytest.mark.parametrize("n", [4, 12, 100])
def test_a_path_in_any_order_is_optimal_throughout(n):
    cov = sample_correlation(0, n, 12, 0.9)
    lams = np.array([0.01, np.inf, 0.5, 1e-4, 0.5, 0.49, 0.1, np.inf])
    path = jax.device_get(jaxreg.glasso_path(cov, lams, penalize_diagonal=False))
    for i, lam in enumerate(np.minimum(lams, 2)):
        assert_optimal(path[i], cov, lam * (1 - np.eye(12)))


def test_ebic_equals_huge():
    chosen = jaxreg.glasso_select(None, X, LAMS, standardize=True)
    assert_array_equal(chosen.n_edges, R["huge_ebic"]["n_edges"])
    # huge scores an empty graph at Θ = I, where the penalised fit is I/(1 + λ).
    empty = X.size * (1 / (1 + LAMS[0]) + np.log(1 + LAMS[0]))
    assert_allclose(chosen.scores, [empty, *R["huge_ebic"]["scores"][1:]], rtol=1e-5)
    assert chosen.lam == R["huge_ebic"]["lam"]
    assert_optimal(chosen.fit, CORR, float(chosen.lam))


def test_ebic_on_moments_equals_qgraph():
    given, expected = jaxreg.Moments(cov=np.cov(X.T), n=len(X)), R["qgraph"]
    options = {"gamma": 0.25, "standardize": True, "penalize_diagonal": False}
    chosen = jaxreg.glasso_select(None, given, expected["lams"], **options)
    # R's glasso also stops at 1e-4.
    assert_allclose(chosen.scores, expected["scores"], rtol=1e-4)
    assert_allclose(chosen.fit.partial_corr - np.eye(12), expected["partial_corr"], atol=1e-4)


def test_stars_equals_huge_on_its_subsamples_and_is_close_on_our_own():
    expected = np.maximum.accumulate(R["huge_stars"]["variability"]) / 2
    covs = np.stack([np.corrcoef(X[rows].T) for rows in R["huge_stars"]["subsamples"]])
    subsets = Subsets(covs, None, np.zeros(covs.shape[:2], bool))
    settings = as_graph_settings(True, None, None, float)
    trials = try_grid(
        GraphTask(LAMS, CORR, subsets, settings), instability, progress=False, fallback=True
    )
    same = by_stars(trials, CORR, LAMS, np.asarray(0.05)).selection
    # One edge that is all but zero, in one subsample, moves a score by up to 0.0015.
    assert_allclose(same.scores, expected, atol=0.0015)
    assert same.lam == R["huge_stars"]["lam"]
    own = jaxreg.glasso_select(KEY, X, LAMS[::-1], criterion="stars", standardize=True)
    assert_allclose(np.asarray(own.scores)[::-1], expected, atol=0.025)
    assert own.lam == LAMS[np.asarray(own.scores)[::-1] <= 0.05].min()


def test_stars_takes_the_largest_penalty_if_none_is_stable():
    with pytest.warns(jaxreg.ConvergenceWarning, match="none is within max_instability"):
        chosen = jaxreg.glasso_select(KEY, X, LAMS, criterion="stars", max_instability=0)
    assert chosen.lam == LAMS[0]


@pytest.mark.parametrize("standardize", [False, True])
def test_cross_validation_equals_a_loop_over_scikit_learn(standardize):
    folds, expected = np.arange(150) % 7 % 5, np.zeros((5, 8))
    for fold in range(5):
        train, test = X[folds != fold], X[folds == fold]
        train, test = ((x - train.mean(0)) / train.std(0) ** standardize for x in (train, test))
        for i, lam in enumerate(LAMS):
            # Its stopping rule can be met by chance, so it gets a fixed number of sweeps.
            with warnings.catch_warnings(action="ignore"):
                _, precision = graphical_lasso(
                    train.T @ train / len(train), lam, tol=1e-300, enet_tol=1e-12, max_iter=15
                )
            deviance = (
                np.vdot(test.T @ test / len(test), precision) - np.linalg.slogdet(precision)[1]
            )
            expected[fold, i] = deviance
    options = {"standardize": standardize, "penalize_diagonal": False}
    chosen = jaxreg.glasso_select(None, X, LAMS, criterion="cv", folds=folds, **options)
    mean, best = expected.mean(axis=0), expected.mean(axis=0).argmin()
    assert_allclose(chosen.fold_loss, expected, rtol=1e-6)
    assert_allclose(chosen.scores, mean, rtol=1e-6)
    assert chosen.lam == chosen.fit.lam == LAMS[best]
    sparse = jaxreg.glasso_select(None, X, LAMS, criterion="cv", folds=folds, rule="1se", **options)
    within = mean <= mean[best] + expected[:, best].std(ddof=1) / np.sqrt(5)
    assert sparse.lam == LAMS[within].max() > chosen.lam


def test_a_key_gives_the_folds_of_make_folds():
    by_key = jaxreg.glasso_select(KEY, X, LAMS, criterion="cv")
    given = jaxreg.glasso_select(
        None, X, LAMS, criterion="cv", folds=jaxreg.make_folds(KEY, 150, 5)
    )
    assert_array_equal(by_key.scores, given.scores)
    assert_array_equal(by_key.folds, jaxreg.make_folds(KEY, 150, 5))


def test_selections_on_training_sets_of_unequal_size_can_be_stacked():
    def select(train, _):
        return jaxreg.glasso_select(None, train, LAMS, criterion="cv")

    stacked = jax.eval_shape(lambda rows: jaxreg.cross_validate(None, select, rows, 4), X)
    assert stacked.fold_loss.shape == (4, 5, 8)


@pytest.mark.slow
def test_progress_counts_the_penalties_of_every_grid_and_changes_nothing(capsys):
    rows = X * np.repeat([100, 1], [2, 10])
    shown = jaxreg.glasso_select(KEY, rows, criterion="cv", progress=True)
    bars = [line for line in capsys.readouterr().err.split("\n") if "30/30" in line]
    assert len(bars) > 1
    assert_allclose(shown.scores, jaxreg.glasso_select(KEY, rows, criterion="cv").scores, rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["ebic", "cv", "stars"])
def test_a_choice_at_either_end_of_the_grid_is_announced(criterion):
    high, low = np.geomspace(2, 0.4, 8), np.geomspace(0.03, 0.01, 8)
    for n, lams, advice in [(150, high, "end lower"), (15, low, "start higher")]:
        with pytest.warns(jaxreg.ConvergenceWarning, match=f"pass lams that {advice}"):
            jaxreg.glasso_select(KEY, X[:n], lams, criterion=criterion, standardize=True)


@pytest.mark.slow
@pytest.mark.parametrize("penalize_diagonal", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cross_validation_lengthens_the_default_grid_for_unequal_units(penalize_diagonal, dtype):
    def select(rows, lams=None):
        options = {"criterion": "cv", "penalize_diagonal": penalize_diagonal}
        return jaxreg.glasso_select(KEY, rows, lams, **options)

    rows = dtype(X * np.repeat([100, 1], [2, 10]))
    usual = np.asarray(jaxreg.glasso_lams(jaxreg.moments(rows)))
    chosen, wide = select(rows), select(rows, usual[0] * np.geomspace(1, 1e-7, 30))
    assert chosen.lam < usual[-1] / 10
    assert_allclose(chosen.scores.min(), wide.scores.min(), atol=0.02)
    if dtype == np.float64 and penalize_diagonal:
        assert_allclose(jax.jit(select)(rows).scores, chosen.scores, rtol=1e-7)


RARE = pd.DataFrame(X).add_prefix("v").assign(v11=1.0 * (np.arange(150) == 3))


def test_a_variable_that_is_constant_in_some_subsamples_has_no_edges_there():
    options = {"criterion": "stars", "standardize": True}
    with pytest.warns(jaxreg.FailedFitWarning, match=r"column 'v11' in subsamples \d+, \d+"):
        free = jaxreg.glasso_select(KEY, RARE, LAMS, penalize_diagonal=False, **options)
    assert_optimal(free.fit, RARE.corr().to_numpy(), float(free.lam) * (1 - np.eye(12)))
    assert free.lam == jaxreg.glasso_select(KEY, RARE, LAMS, **options).lam


@pytest.mark.parametrize("penalize_diagonal", [True, False])
def test_a_variable_that_is_constant_in_a_training_fold_does_not_sway_the_choice(penalize_diagonal):
    def select(rows):
        options = {"standardize": True, "penalize_diagonal": penalize_diagonal}
        return jaxreg.glasso_select(None, rows, LONG, criterion="cv", **options)

    with pytest.warns(jaxreg.FailedFitWarning, match="column 'v11' in the training rows of fold 0"):
        chosen, in_other_units = select(RARE), select(RARE.assign(v11=1000 * RARE.v11))
    assert chosen.info.ok
    assert_allclose(in_other_units.scores, chosen.scores)
    assert chosen.lam == select(RARE.assign(v11=np.cos(np.arange(150) ** 2))).lam


@pytest.mark.parametrize(("criterion", "subset"), [("cv", "fold 0 "), ("stars", "subsamples ")])
def test_a_subset_that_is_singular_spoils_only_the_penalty_of_zero(criterion, subset):
    twins = np.c_[X[:, :11], X[:, 0] + (np.arange(150) == 3)]
    options = {"criterion": criterion, "standardize": True}
    options |= {"folds": np.arange(150) // 30} if criterion == "cv" else {}

    def select(last):
        return jaxreg.glasso_select(KEY, twins, np.r_[LAMS[:7], last], **options)

    with pytest.warns(jaxreg.FailedFitWarning, match=f"no fit to .*{subset}.*penalties up to 0,"):
        chosen = select(0)
    assert chosen.info.ok
    assert_allclose(chosen.scores[:7], select(1e-4).scores[:7])
    assert np.isinf(chosen.scores[7]) == (criterion == "cv")


@pytest.mark.parametrize("criterion", ["ebic", "cv", "stars"])
def test_thousands_of_variables_are_refused_at_once(criterion):
    with no_compilation(), pytest.raises(ValueError, match=r"on 5000 variables would hold .* GB"):
        jaxreg.glasso_select(KEY, np.eye(20, 5000), criterion=criterion)


@pytest.mark.parametrize("criterion", ["ebic", "cv", "stars"])
def test_names_are_kept_and_a_new_number_of_rows_compiles_nothing(criterion):
    frame = pd.DataFrame(X, columns=list("abcdefghijkl"))
    jaxreg.glasso_select(KEY, frame, LONG, criterion=criterion)
    with no_compilation():
        chosen = jaxreg.glasso_select(KEY, frame[:131], LONG, criterion=criterion)
    table = chosen.fit.to_frame()
    assert chosen.names == tuple(table.index) == tuple(table.columns) == tuple(frame)
    assert_array_equal(table, chosen.fit.precision)


def test_a_path_takes_moments_and_their_names():
    path = jaxreg.glasso_path(jaxreg.moments(pd.DataFrame(X).add_prefix("v")), LAMS)
    assert path[3].names[-1] == "v11"
    assert_optimal(path[3], np.cov(X.T, bias=True), LAMS[3], tol=1e-6)
    table = path.to_frame()
    assert_array_equal(table.columns, LAMS)
    assert_array_equal(table.loc["v0", "v1"], path.precision[:, 0, 1])
    assert len(table) == np.triu(np.asarray(path.precision).any(axis=0)).sum()
    with pytest.raises(TypeError, match="one fit"):
        path.edges()


def test_edges_are_listed_by_name_with_the_strongest_first():
    fit = jaxreg.glasso_path(pd.DataFrame(CORR).add_prefix("v"), LAMS)[3]
    edges = fit.edges()
    first, second = (edges[end].str[1:].astype(int).to_numpy() for end in ("source", "target"))
    assert len(set(zip(first, second, strict=True))) == len(edges) == fit.n_edges > 1
    assert_allclose(edges.partial_corr, np.asarray(fit.partial_corr)[first, second])
    assert_array_equal(edges.precision, np.asarray(fit.precision)[first, second])
    assert edges.partial_corr.abs().is_monotonic_decreasing
    assert jaxreg.glasso_path(CORR, LAMS)[0].edges().empty


def test_rows_given_as_a_covariance_are_pointed_to_moments():
    with pytest.raises(ValueError, match=r"not \(150, 12\).* jaxreg.moments\(X\)"):
        jaxreg.glasso(X, 0.1)


def test_partial_correlations_are_those_of_residuals():
    partial = np.asarray(jaxreg.glasso_path(CORR, np.zeros(8)).partial_corr)
    rest = np.c_[np.ones(150), X[:, 2:]]
    residuals = X[:, :2] - rest @ np.linalg.lstsq(rest, X[:, :2])[0]
    assert_allclose(partial[0, :2, :2], np.corrcoef(residuals.T), atol=1e-7)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"criterion": "aic"}, ValueError, "criterion must be one of"),
        ({"criterion": "stars"}, TypeError, "key must be"),
        ({"criterion": "cv", "data": jaxreg.Moments(cov=CORR, n=9)}, TypeError, "needs the rows"),
        ({"criterion": "cv", "folds": np.arange(150) % 3 + 1}, ValueError, "from 0"),
        ({"folds": np.arange(150) % 3}, ValueError, 'only with criterion="cv"'),
        ({"rule": "1se"}, ValueError, 'only with criterion="cv"'),
        ({"data": X[:1]}, ValueError, "at least 2 rows"),
        ({"data": np.where(X > 5, np.nan, X)}, ValueError, "data must be finite"),
        ({"data": jaxreg.Moments(cov=np.triu(CORR), n=9)}, ValueError, "symmetric"),
        ({"gamma": -1}, ValueError, "gamma must be"),
        ({"max_instability": 0.9}, ValueError, "between 0 and 0.5"),
        ({"lams": [0.1, np.inf]}, ValueError, "lams must be"),
        ({"lams": []}, ValueError, "it is empty"),
    ],
)
def test_bad_input_is_refused_before_compiling(options, error, cause):
    with no_compilation(), pytest.raises(error, match=cause):
        jaxreg.glasso_select(None, **{"data": X[:, :7], **options})


def test_failures_name_their_cause():
    with pytest.raises(np.linalg.LinAlgError, match=r"in 1 of 8 fits.*smallest of lams"):
        jaxreg.glasso_path(np.corrcoef(X[:5].T), np.r_[LAMS[:7], 0])
    with pytest.raises(ValueError, match="too large or small"):
        jaxreg.glasso_select(None, X * 1e-170, LAMS)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["cv", "stars"])
def test_under_jit_nothing_is_padded_and_the_answer_is_the_same(criterion):
    @jax.jit
    def select(key, rows, folds):
        given = {"folds": folds} if criterion == "cv" else {}
        return jaxreg.glasso_select(key, rows, LONG, criterion=criterion, **given)

    folds = np.arange(150) % 5
    assert_allclose(select(KEY, X, folds).scores, select.__wrapped__(KEY, X, folds).scores, 1e-7)
    failed = select(KEY, X, folds + 1) if criterion == "cv" else select(KEY, X * np.nan, folds)
    assert failed.info.status == failed.fit.info.status == Status.INVALID_INPUT
    assert np.isnan([failed.lam, failed.scores[0], failed.fit.precision[0, 0]]).all()


@pytest.mark.slow
def test_derivatives_of_a_path():
    def path(cov, lams):
        return jaxreg.glasso_path(cov, lams, tol=1e-12).precision

    assert_derivative_matches_differences(path, CORR[:5, :5], [0.1, 0.4, 0.2], symmetric=[0])


@pytest.mark.parametrize("criterion", ["ebic", "cv"])
def test_a_constant_column_does_not_sway_the_choice(criterion):
    with_constant = np.where(np.arange(12) == 11, 1.0, X)
    chosen, expected = (
        jaxreg.glasso_select(KEY, rows, LAMS, criterion=criterion, gamma=0.0)
        for rows in (with_constant, X[:, :11])
    )
    assert_allclose(chosen.scores, expected.scores, rtol=1e-6)
