"""The graphical lasso: reference answers, closed forms, hard inputs and float32.

Small problems are padded with independent variables, since each new shape costs a compilation:
there is one of order 50 with a scalar penalty, and one of order 128 with a matrix.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

import jaxreg
from jaxreg import Status
from jaxreg._glasso.fixed_point import MIXED_PRECISION_ORDER
from jaxreg._glasso.screening import SCREENED_ORDER, bundle_order
from jaxreg._glasso.sparse_product import SPARSE_ORDER
from tests import reference
from tests.glasso.degenerate import duality_gap
from tests.glasso.graphs import HARD_CASES, INDEFINITE, assert_optimal, padded, sample_correlation

DISTANCE = np.abs(np.subtract.outer(np.arange(128), np.arange(128)))
both = pytest.mark.parametrize("solve", [jaxreg.glasso, jaxreg.quic])


def test_the_orders_used_in_this_folder_take_every_route():
    assert 12 < MIXED_PRECISION_ORDER <= 50 < SPARSE_ORDER <= 128 < SCREENED_ORDER


@both
@pytest.mark.parametrize("spec", reference.files("graphical_lasso"))
def test_reference_answers(solve, spec):
    cov = reference.covariance(spec)
    p = len(cov)
    for case in spec["cases"]:
        lam, diagonal = case["params"]["rho"], case["params"]["penalize_diagonal"]
        problem = (padded(cov), lam) if p <= 50 else (padded(cov, 128), np.full((128, 128), lam))
        fit = solve(*problem, penalize_diagonal=diagonal)
        expected = reference.dense(case["answer"]["precision"])
        scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
        np.testing.assert_allclose(fit.precision[:p, :p] / scale, expected / scale, atol=1e-6)
        assert fit.n_edges == case["answer"]["n_edges"]


@both
@pytest.mark.parametrize(("n", "lam"), [(200, 0.2), (40, 0.05), (10, 0.01), (10, 1e-4), (2, 0.01)])
def test_optimal_even_for_a_singular_covariance(solve, n, lam):
    for seed in range(5):
        cov = sample_correlation(seed, n, 50, 0.9)
        assert_optimal(solve(cov, lam, penalize_diagonal=False), cov, lam * (1 - np.eye(50)))


@both
def test_thirty_variables_from_ten_draws(solve):
    for seed in range(20):
        cov = padded(sample_correlation(seed, 10, 30, 0.9))
        assert_optimal(solve(cov, 0.01, penalize_diagonal=False), cov, 0.01 * (1 - np.eye(50)))


@both
def test_no_penalty_gives_the_inverse(solve):
    cov = sample_correlation(0, 60, 50, 0.9)
    np.testing.assert_allclose(solve(cov, 0.0).precision @ cov, np.eye(50), atol=1e-6)


@pytest.mark.slow
@both
def test_matrix_penalty_frees_and_forbids_edges(solve):
    cov = sample_correlation(0, 60, 128, 0.5)
    lam = np.select([DISTANCE <= 2, DISTANCE <= 10], [0.0, 0.05], np.inf)
    fit = solve(cov, lam)
    assert_optimal(fit, cov, lam)
    assert np.all(fit.precision[DISTANCE <= 2] != 0)
    assert np.all(fit.precision[DISTANCE > 10] == 0)
    lopsided = np.triu(2 * lam)
    np.testing.assert_array_equal(solve(cov, lopsided).precision, fit.precision)


def test_nearly_singular_unpenalised_blocks():
    cov = sample_correlation(0, 6, 25, 0.9)
    lam = np.select([DISTANCE == 0, DISTANCE <= 2, DISTANCE <= 10], [0, 0, 0.05], 1e300)[:25, :25]
    assert_optimal(jaxreg.glasso(cov, lam), cov, lam)


@pytest.mark.slow
@both
def test_units_and_order_of_the_variables(solve):
    rng = np.random.default_rng(0)
    cov, lam = sample_correlation(0, 100, 128, 0.7), np.full((128, 128), 0.1)
    units, order = 10 ** rng.uniform(-70, 70, 128), np.ix_(*[rng.permutation(128)] * 2)
    scale = np.outer(units, units)
    expected = solve(cov, lam).precision
    moved = solve((cov * scale)[order], (lam * scale)[order]).precision
    np.testing.assert_allclose(moved * scale[order], expected[order], atol=1e-7)


@both
def test_closed_forms(solve):
    pair = padded([[1, 0.5], [0.5, 1]])
    assert solve(pair, 0.1).precision[0, 0] == pytest.approx(1.1 / (1.1**2 - 0.4**2))
    free = solve(pair, 0.1, penalize_diagonal=False)
    assert free.precision[0, 0] == pytest.approx(1 / (1 - 0.4**2))
    assert free.n_edges == 1
    variances = np.arange(1.0, 51)
    for diagonal in (True, False):
        fit = solve(np.diag(variances), 0.1, penalize_diagonal=diagonal)
        np.testing.assert_allclose(fit.precision, np.diag(1 / (variances + 0.1 * diagonal)))


@both
def test_one_variable(solve):
    assert solve([[2]], 0.5).precision[0, 0] == pytest.approx(0.4)


@both
def test_an_indefinite_covariance_needs_enough_penalty(solve):
    fit = solve(padded(INDEFINITE), 0.5, penalize_diagonal=False)
    np.testing.assert_allclose(np.diag(fit.precision)[:3], 15 / 7, rtol=1e-7)
    for lam in (0.1, 0.39):
        with pytest.raises(np.linalg.LinAlgError, match="Raise lam"):
            solve(padded(INDEFINITE), lam, penalize_diagonal=False)


@both
def test_unbounded_problems_say_so_without_iterating(solve):
    for n, p, lam in [(10, 50, 0.0), (50, 50, 0.0), (10, 128, np.where(DISTANCE <= 12, 0.0, 0.05))]:
        with pytest.raises(np.linalg.LinAlgError, match="unbounded"):
            solve(sample_correlation(0, n, p, 0.9), lam, max_iter=1)


@both
def test_a_variable_with_no_variance(solve):
    cov = sample_correlation(0, 40, 50, 0.5)
    cov[3, :] = cov[:, 3] = 0
    assert solve(cov, 0.1).precision[3, 3] == pytest.approx(10)
    with pytest.raises(np.linalg.LinAlgError, match="no variance"):
        solve(cov, 0.1, penalize_diagonal=False)


@both
@pytest.mark.parametrize("entry", [np.nan, np.inf, 0.3])
def test_a_bad_covariance_is_named(solve, entry):
    cov = np.eye(50)
    cov[0, 1] = entry
    with pytest.raises(ValueError, match="cov must be finite and symmetric"):
        solve(cov, 0.1)


@both
def test_bad_settings_are_named(solve):
    for lam in (-0.1, np.nan, np.inf, np.ones(50)):
        with pytest.raises(ValueError, match="lam must"):
            solve(np.eye(50), lam)
    with pytest.raises(ValueError, match="cov must have shape"):
        solve(np.ones((3, 2)), 0.1)
    with pytest.raises(ValueError, match="tol must"):
        solve(np.eye(50), 0.1, tol=np.nan)


@both
def test_frames_and_integers(solve):
    cov = 2 * np.eye(50, dtype=np.int8) + 1
    assert_optimal(solve(pd.DataFrame(cov), 0.5), cov, 0.5)


@both
@pytest.mark.parametrize("stop", [{"max_iter": 0}, {"max_iter": 3}, {"tol": 0.0}])
def test_stopping_short_warns_and_stays_positive_definite(solve, stop):
    cause = "max_iter came" if "max_iter" in stop else "stopped making progress"
    with pytest.warns(jaxreg.ConvergenceWarning, match=cause):
        fit = solve(sample_correlation(0, 10, 50, 0.9), 0.01, **stop)
    assert fit.info.status == Status.NOT_CONVERGED
    assert fit.info.n_iter <= stop.get("max_iter", 500)
    assert np.linalg.eigvalsh(fit.precision)[0] > 0


@both
def test_float32_converges(solve, float32):
    for seed, (n, lam) in enumerate([(200, 0.1), (40, 0.1), (40, 0.01), (10, 0.01)] * 3):
        cov = sample_correlation(seed, n, 50, 0.9).astype(np.float32)
        fit = solve(cov, lam)
        assert fit.precision.dtype == np.float32
        assert_optimal(fit, cov, lam, tol=1e-3)
    for unit in np.float32([1e-30, 1e30]):
        scaled = solve(cov * unit, lam * unit).precision * unit
        np.testing.assert_allclose(scaled, fit.precision, atol=1e-2 * fit.precision.max())


def test_float32_newton_steps_do_not_cycle(float32):
    for cov in HARD_CASES["cycling_corr"]:
        assert_optimal(jaxreg.glasso(cov, 0.01), cov, 0.01, tol=1e-3)


def test_large_problems_with_few_or_many_connected_variables():
    rng = np.random.default_rng(0)
    order = np.ix_(*[rng.permutation(128)] * 2)
    for connected, n, lam in [(32, 100, 0.1), (33, 100, 0.1), (30, 10, 0.01), (128, 300, 0.1)]:
        cov = padded(sample_correlation(0, n, connected, 0.7), 128)
        cov = (cov + lam / 2 * (cov == 0))[order]
        assert_optimal(jaxreg.glasso(cov, np.full((128, 128), lam)), cov, lam)


@pytest.mark.slow
def test_a_large_graph_is_solved_by_components_where_they_fit_in_bundles():
    rng = np.random.default_rng(0)
    p, room = SCREENED_ORDER, bundle_order(SCREENED_ORDER)
    order = np.ix_(*[rng.permutation(p)] * 2)
    mixed = [room - 28, 60, 3, room - 38, 70, 1, 1, room - 8]
    for sizes in ([], [room] * (p // room), [2] * (p // 2), mixed, [room + 1, 40]):
        parts = [sample_correlation(seed, 300, size, 0.6) for seed, size in enumerate(sizes)]
        cov = padded(block_diag(*parts, [[1]])[:p, :p], p)
        cov = (cov + 1e-3 * (cov == 0))[order]
        path = jaxreg.glasso_path(cov, [0.3, 0.2])
        assert_optimal(path[0], cov, 0.3)
        assert_optimal(path[1], cov, 0.2)


@pytest.mark.shared
def test_spectra_that_once_stalled_the_solver():
    cov = np.cov(reference.table("gasoline.csv").drop(columns="octane").T, bias=True)
    lam = np.median(np.diag(cov)) / 10
    fit = jaxreg.glasso(cov, lam)
    assert_optimal(fit, cov, lam, tol=1e-7 * cov.max())
    assert fit.info.n_iter < 100


@both
def test_float32_takes_columns_that_differ_a_thousandfold(solve, float32):
    units = np.geomspace(0.03, 30, 50)
    cov = (sample_correlation(0, 200, 50, 0.7) * np.outer(units, units)).astype(np.float32)
    for lam in np.float32([1e-3, 0.1, 10]):
        fit = solve(cov, lam)
        assert fit.info.ok
        assert duality_gap(fit.precision, cov, np.full((50, 50), lam)) < 1e-3 * 50
