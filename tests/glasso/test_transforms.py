"""The graphical lasso under vmap, differentiation and the accelerators' route."""

import re

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import Status
from tests.glasso.graphs import INDEFINITE, assert_optimal, padded, sample_correlation
from tests.problems import assert_derivative_matches_differences

EASY, HARD = sample_correlation(0, 200, 50, 0.5), sample_correlation(0, 10, 50, 0.9)
COVS = np.stack([EASY, HARD, EASY * np.nan, HARD, padded(INDEFINITE), EASY])
LAMS = np.array([0.1, 0.01, 0.1, 0.0, 0.1, 2.0])
STATUSES = [Status.OK, Status.OK, Status.INVALID_INPUT, *[Status.NO_SOLUTION] * 2, Status.OK]


def assert_lanes_are_independent(solve):
    fits = jax.vmap(lambda cov, lam: solve(cov, lam, penalize_diagonal=False))(COVS, LAMS)
    np.testing.assert_array_equal(fits.info.status, STATUSES)
    for lane, status in enumerate(STATUSES):
        fit = jax.tree.map(lambda leaf, lane=lane: np.asarray(leaf)[lane], fits)
        if status == Status.OK:
            assert_optimal(fit, COVS[lane], LAMS[lane] * (1 - np.eye(50)))
        else:
            assert np.isnan(fit.precision).all()
            assert np.isnan(fit.cov).all()


def test_a_failed_lane_spoils_no_other():
    assert_lanes_are_independent(jaxreg.glasso)


@pytest.mark.slow
@pytest.mark.parametrize("solve", [jaxreg.glasso, jaxreg.quic])
def test_lanes_in_lock_step_as_on_an_accelerator(solve, accelerator_route):
    assert_lanes_are_independent(solve)


def test_derivatives_in_a_singular_covariance_and_a_matrix_penalty():
    def both_matrices(cov, lam):
        fit = jaxreg.glasso(cov, lam, tol=1e-12)
        return jax.numpy.stack([fit.precision, fit.cov])

    cov, lam = sample_correlation(0, 6, 9, 0.7), np.random.default_rng(0).uniform(0.02, 0.2, (9, 9))
    assert_derivative_matches_differences(both_matrices, cov, lam, step=1e-5, symmetric=[0])


@pytest.mark.slow
def test_gradient_of_one_entry_of_a_large_sparse_fit():
    def entry(cov):
        return jaxreg.glasso(cov, lam, tol=1e-12).precision[3, 4]

    cov, lam = sample_correlation(0, 300, 128, 0.5), np.full((128, 128), 0.15)
    change = 1e-6 * (sample_correlation(1, 300, 128, 0.5) - cov)
    expected = float(entry(cov + change) - entry(cov - change)) / 2
    assert np.vdot(jax.jit(jax.grad(entry))(cov), change) == pytest.approx(expected, 1e-5, abs=0)


@pytest.mark.slow
def test_gradients_under_vmap_are_exact_or_nan():
    def log_det(cov, lam):
        return jax.numpy.linalg.slogdet(jaxreg.quic(cov, lam).precision)[1]

    # With no penalty the slope of log det Θ is −Θ, also where an entry of Θ happens to be zero.
    sparse = np.linalg.inv(np.eye(4) + 0.4 * (np.eye(4, k=1) + np.eye(4, k=-1)))
    covs = np.stack([sparse, np.diag([1.0, 2, 3, 4]), np.ones((4, 4)), sparse])
    in_cov, in_lam = jax.jit(jax.vmap(jax.grad(log_det, (0, 1))))(covs, np.array([0, 1.0, 0, -1]))
    np.testing.assert_allclose(in_cov[0], -np.linalg.inv(sparse), atol=1e-6)
    np.testing.assert_allclose(in_cov[1], -np.diag(1 / np.arange(2, 6)), atol=1e-9)
    assert in_lam[1] == pytest.approx(-sum(1 / np.arange(2, 6)))
    assert np.isnan(in_cov[2:]).all()
    assert np.isnan(in_lam[2:]).all()


def test_the_gradient_holds_nothing_larger_than_the_covariance():
    gradient = jax.grad(lambda cov: jaxreg.glasso(cov, 0.1).precision.sum())
    shapes = re.findall(r"tensor<((?:\d+x)+)", jax.jit(gradient).lower(EASY).as_text())
    assert max(np.prod([int(n) for n in shape.split("x")[:-1]]) for shape in shapes) == EASY.size
