"""The Cox family, against glmnet, survival, statsmodels and its optimality conditions."""

import json
import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from statsmodels.duration.hazard_regression import PHReg

import jaxreg
from jaxreg import objectives
from jaxreg._families.cox import Cox
from tests.glm.problems import GROUPS, OFFSET, N, P, X
from tests.glm.survival import DISTINCT, TIED, WEIGHTS, CoxObjective, survival_times
from tests.problems import assert_derivative_matches_differences, no_compilation

R = json.loads((Path(__file__).parent / "answers" / "survival.json").read_text())
ONES, ZEROS = np.ones(N), np.zeros(N)
slow = pytest.mark.slow


def cox_path(X, y, lams=(0.2, 0.05, 0.01, 0.0), weights=ONES, offset=ZEROS, **options):
    """Every call gives the same options, so that these tests and the contracts share a program."""
    options |= {"weights": weights, "offset": offset, "standardize": True}
    options.setdefault("penalty_weights", np.ones(P))
    return jaxreg.glm_path(X, y, lams, family="cox", **options)


@pytest.mark.parametrize(
    ("name", "y", "options"),
    [
        ("distinct", DISTINCT, {}),
        ("tied", TIED, {}),
        ("weighted", TIED, {"weights": WEIGHTS, "offset": OFFSET}),
    ],
)
def test_paths_match_glmnet_and_end_at_coxph(name, y, options):
    path = jax.device_get(cox_path(X, y, **options))
    assert_allclose(path.coef[:3], R[name]["coef"], atol=1e-6)
    assert_array_equal(path.intercept, 0)
    assert_allclose(path.predict(X, offset=OFFSET), np.exp(path.coef @ X.T + OFFSET[None]))
    if expected := R["coxph"].get(name):
        assert_allclose(path.coef[3], expected["coef"], atol=1e-8)
        total = options.get("weights", ONES).sum()
        saturated = -total * CoxObjective(X, y, **options).least_loss()
        assert_allclose(path.deviance[3], 2 * (saturated - expected["log_likelihood"]))


@pytest.mark.parametrize(
    ("cov_type", "name", "factor"),
    [
        pytest.param("classical", "classical", 1, marks=slow),
        ("HC0", "robust", 1),
        pytest.param("cluster", "cluster", 10 / 9 * (N - 1) / (N - P), marks=slow),
    ],
)
def test_hazard_ratios_and_their_errors_match_coxph(cov_type, name, factor):
    clusters = np.arange(N) // 5 if cov_type == "cluster" else None
    for case, y, data in [
        ("distinct", DISTINCT, {"weights": ONES, "offset": ZEROS}),
        ("weighted", TIED, {"weights": WEIGHTS, "offset": OFFSET}),
    ]:
        fit, expected = cox_path(X, y, **data)[3], R["coxph"][case]
        found = jaxreg.glm_inference(fit, X, y, **data, cov_type=cov_type, clusters=clusters)
        assert_allclose(found.stderr / factor**0.5, expected[name], rtol=1e-7)
        assert_allclose(found.to_frame(exponentiate=True).estimate, np.exp(expected["coef"]))
        assert "intercept" not in str(found.summary())


def test_whole_weights_repeat_rows_and_a_deleted_row_may_hold_anything():
    counts = np.arange(N) % 4
    rows = np.repeat(np.arange(N), counts)
    expected = PHReg(TIED[rows, 0], X[rows], TIED[rows, 1], ties="breslow").fit().params
    spoiled = (np.where(counts[:, None] > 0, a, np.nan) for a in (X, TIED))
    assert_allclose(cox_path(*spoiled, weights=counts).coef[3], expected, atol=1e-8)


def test_only_the_order_of_times_and_differences_in_eta_matter():
    frame = pd.DataFrame({"days": TIED[:, 0] ** 3, "died": TIED[:, 1] > 0})
    moved = cox_path(X + 1e4, frame, offset=ZEROS + 1e3, intercept=False)
    assert_allclose(moved.coef, cox_path(X, TIED).coef, atol=1e-7)
    assert moved.responses is None


@pytest.mark.parametrize(
    "column",
    [-DISTINCT[:, 0], DISTINCT[:, 1], 1.0 * (np.arange(N) == np.argmin(DISTINCT[:, 1]))],
    ids=["orders the times", "marks the events", "marks one censored row"],
)
def test_a_likelihood_with_no_maximum_is_reported(column):
    with pytest.raises(np.linalg.LinAlgError, match=r"1 of 4 fits.*no minimum.*at risk"):
        cox_path(np.c_[X[:, :4], column], DISTINCT)


def test_a_column_that_varies_only_outside_the_risk_sets_has_no_effect():
    table, y = np.c_[X[:, :4], np.arange(N) < 2], np.r_[[[0, 0]] * 3, DISTINCT[3:]]
    with pytest.warns(jaxreg.RankWarning):
        fit = cox_path(table, y)[3]
    expected = PHReg(y[3:, 0], X[3:, :4], y[3:, 1]).fit()
    assert_allclose(fit.coef, [*expected.params, 0], atol=1e-7)
    with pytest.warns(jaxreg.RankWarning):
        found = jaxreg.glm_inference(fit, table, y, offset=ZEROS, cov_type="HC0")
    assert_array_equal(found.estimable, [True] * 4 + [False])


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (TIED * [1, 0], "y has no events"),
        (TIED - [1, 0], r"non-negative time.*y\[\d+, 0\] is -1"),
        (TIED + np.array([0, 1]), r"1 for an event or 0.*y\[\d+, 1\] is 2"),
        (TIED[:, 0], r"shape \(50, 2\) for the Cox family"),
        (np.c_[ZEROS, TIED], "Late entry"),
    ],
)
def test_bad_responses_are_refused(y, cause):
    with no_compilation(), pytest.raises(ValueError, match=cause):
        jaxreg.glm(X, y, 0.1, family="cox")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_objective_is_right_for_any_range_of_eta(dtype):
    expected = CoxObjective(X, TIED, weights=WEIGHTS)
    data = {"X": X.astype(dtype), "y": TIED.astype(dtype), "weights": WEIGHTS}
    for size in (1, 30, 3000):
        coef = size * np.linspace(-1, 1, P)
        found = objectives.glm(coef, 7.0, lam=0.1, family="cox", **data)
        assert_allclose(found, expected(coef, 0, 0.1), rtol=20 * np.finfo(dtype).eps)


def assert_slope_and_curvature_are_right():
    weights, move = WEIGHTS * (np.arange(N) % 7 > 0), X[:, 1:2]
    expected, cox = CoxObjective(X, TIED, weights=weights), Cox()

    @jax.jit
    def derivatives(eta):
        response = cox.response(jax.numpy.asarray(TIED), jax.numpy.asarray(weights))
        return cox.slope(eta, response), cox.curvature(eta, response).times(move[..., None])

    def slope(eta):
        return weights[:, None] * expected.slope(eta, None)

    for eta in (X[:, :1], 2000 * X[:, :1] + X[:, 2:3], 2000 * (X[:, :1] > 0) + X[:, 2:3]):
        found, change = (np.asarray(a)[..., 0] for a in derivatives(eta[..., None]))
        assert_allclose(found, slope(eta), atol=1e-10)
        difference = (slope(eta + 1e-4 * move) - slope(eta - 1e-4 * move)) / 2e-4
        assert_allclose(change, difference, atol=1e-6)


def test_so_are_its_slope_and_curvature():
    assert_slope_and_curvature_are_right()


@slow
def test_and_on_an_accelerator(accelerator_route):
    assert_slope_and_curvature_are_right()


@pytest.mark.parametrize("y", [DISTINCT, TIED])
@pytest.mark.parametrize(("size", "fraction"), [(1, 1e-3), (1, 0.9), (-8, 1e-3), (-8, 0.5)])
def test_the_cost_of_shrinking_the_slopes_is_a_bound_and_a_close_one(y, size, fraction):
    """That cost is how far the loss can fall below the plane that has the shrunken slopes."""
    eta, objective = size * X[:, :1], CoxObjective(X, y, weights=WEIGHTS)
    shrunk = (1 - fraction) * objective.slope(eta, None)

    def above_plane(move):
        moved = eta + move[:, None]
        by_row = objective.loss(moved, None) - shrunk * move[:, None]
        return WEIGHTS @ by_row[:, 0], WEIGHTS * (objective.slope(moved, None) - shrunk)[:, 0]

    least = minimize(above_plane, ZEROS, jac=True, tol=1e-9, options={"maxiter": 150}).fun
    cost = above_plane(ZEROS)[0] - least
    assert cost <= shrinkage_cost(eta[..., None], fraction, y, WEIGHTS) <= 20 * cost


@jax.jit
def shrinkage_cost(eta, fraction, y, weights):
    return Cox().shrinkage_cost(eta, fraction, Cox().response(y, weights)).sum()


def test_running_sums_do_not_drift_in_float32():
    n, cox = 200_000, Cox()
    y = np.c_[n - np.arange(n), np.ones(n)].astype(np.float32)
    eta = np.linspace(0, 3, n, dtype=np.float32)[:, None, None]
    found = jax.jit(lambda y, w: cox.slope(eta, cox.response(y, w)))(y, np.full(n, 0.1, y.dtype))
    risk = np.exp(eta.ravel().astype(float))
    expected = risk * np.cumsum(1 / np.cumsum(risk)[::-1])[::-1] - 1
    assert_allclose(np.ravel(found), 0.1 * expected, atol=5e-7)


@slow
def test_cross_validation_matches_glmnet_and_shares_out_the_events():
    expected, options = R["cv"], {"family": "cox", "standardize": True}
    cv = jaxreg.glm_cv(None, X, TIED, expected["lams"], folds=np.arange(N) % 5, **options)
    assert_allclose(cv.scores, expected["mean"], rtol=1e-6)
    assert_allclose([cv.lam_min, cv.lam_1se], [expected["lam_min"], expected["lam_1se"]])
    drawn = jaxreg.glm_cv(jax.random.key(0), X, TIED, expected["lams"], **options)
    assert np.ptp(np.bincount(drawn.folds, TIED[:, 1])) <= 1
    assert_allclose(jaxreg.glm_lams(X, TIED, **options)[0], R["lam_max"])


@slow
def test_a_sparse_x_with_groups_bounds_and_a_ridge_part():
    thin = X * (np.abs(X) > 0.7)
    options = {"groups": GROUPS, "l1_ratio": 0.7, "penalty_weights": np.array([1, 2, 1, 0, 2.0])}
    options |= {"upper": np.array([np.inf, 0, np.inf, 0.01, 0]), "weights": WEIGHTS}
    path = cox_path(sparse.csr_array(thin), TIED, **options)
    assert CoxObjective(thin, TIED, standardize=True, **options).worst_violation(path) < 1e-7


@slow
def test_derivatives():
    def fit(X, lam, weights, offset):
        fit = jaxreg.glm(X, TIED, lam, family="cox", weights=weights, offset=offset)
        return jax.numpy.append(fit.coef, fit.deviance / N)

    assert_derivative_matches_differences(fit, X, 0.05, WEIGHTS, OFFSET, step=1e-4, rtol=1e-3)


@pytest.mark.truth
@pytest.mark.parametrize("dtype", [pytest.param(np.float32, marks=slow), np.float64])
def test_ordinary_problems_are_solved_and_certified(dtype):
    """JAXREG_PROBLEMS sets their number. A fit that is not certified warns, which is an error."""
    for seed in range(int(os.environ.get("JAXREG_PROBLEMS", "40"))):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(N, P)) + rng.normal(size=(N, 1)) * rng.normal(size=P)
        y = survival_times(X[:, 0] * rng.uniform(0.3, 2), rng, 0.3, rng.choice([None, 5]))
        X, y, weights = (a.astype(dtype) for a in (X, y, rng.choice([0, 1, 1, 2.5], N)))
        with jax.enable_x64(dtype == np.float64):
            path = jax.device_get(cox_path(X, y, weights=weights))
        objective = CoxObjective(X, y, weights=weights, standardize=True)
        lam_max = objective.violation(np.zeros(P), 0, 0)
        assert objective.worst_violation(path) < (1e-4 if dtype == np.float32 else 1e-8) * lam_max
