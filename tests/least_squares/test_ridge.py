from decimal import Decimal, localcontext

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from jaxreg import ConvergenceWarning, Status, ridge, ridge_constrained, ridge_risk
from tests import reference
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y
from tests.problems import WIDE_X, WIDE_Y, assert_derivative_matches_differences

both_shapes = pytest.mark.parametrize(("X", "y"), [(X, Y), (WIDE_X, WIDE_Y)], ids=["tall", "wide"])


def some_weights(n):
    return np.where(np.arange(n) % 7 == 3, 0, np.random.default_rng(2).uniform(0.5, 2, n))


def fit_at(X, y, lam, weights=None):
    """Always weighted, so that the tests share one compiled program for each shape."""
    return ridge(X, y, lam, weights=np.ones(len(y)) if weights is None else weights)


def orthonormal_like(X):
    """Centred data whose non-zero singular values are all 1."""
    U, _, Vt = np.linalg.svd(X - X.mean(0), full_matrices=False)
    rank = min(len(X) - 1, X.shape[1])
    return U[:, :rank] @ Vt[:rank]


def to_100_digits(X, y, lam):
    with localcontext(prec=100):
        X, y = (np.vectorize(Decimal)(array) for array in (X, y))
        X, tall = X - X.sum(0) / len(X), len(X) > X.shape[1]
        y = y - y.sum() / len(y)
        system = np.column_stack([X.T @ X, X.T @ y] if tall else [X @ X.T, y])
        system[range(len(system)), range(len(system))] += Decimal(lam)
        for i in range(len(system)):
            pivot_row = system[i] / system[i, i]
            system -= np.outer(system[:, i], pivot_row)
            system[i] = pivot_row
        return (system[:, -1] if tall else X.T @ system[:, -1]).astype(float)


def by_normal_equations(X, y, weights, lam, n_rows):
    rows = jnp.column_stack([jnp.ones(len(y)), X])
    penalty = lam * jnp.diag(jnp.ones(rows.shape[1]).at[0].set(0))
    estimator = jnp.linalg.solve(rows.T * weights[None] @ rows + penalty, rows.T * weights[None])
    leverage, residual = jnp.diag(rows @ estimator), y - rows @ (estimator @ y)
    loo = jnp.average((residual / (1 - leverage)) ** 2, weights=weights)
    gcv = jnp.average(residual**2, weights=weights) / (1 - leverage.sum() / n_rows) ** 2
    return jnp.hstack([estimator @ y, leverage.sum() - 1, loo, gcv])


def flattened(fit):
    return jnp.hstack([fit.intercept, fit.coef, fit.df, fit.loo, fit.gcv])


@pytest.mark.parametrize("spec", reference.files("ridge"))
def test_matches_r(spec):
    X, y = reference.design(spec)
    for case in spec["cases"]:
        fit, answer = ridge(X, y, case["params"]["lambda"]), case["answer"]
        assert_allclose(fit.coef, answer["coef"], atol=1e-9 * np.abs(answer["coef"]).max())
        assert_allclose([fit.intercept, fit.df], [answer["intercept"], answer["effective_df"]])


@both_shapes
def test_svd_form(X, y):
    fit = fit_at(X, y, 3.0)
    U, d, Vt = np.linalg.svd(X - X.mean(0), full_matrices=False)
    assert_allclose(fit.coef, Vt.T @ (d / (d**2 + 3) * (U.T @ y)))
    assert_allclose(fit.singular_values, d, atol=1e-13)
    assert_allclose(fit.shrinkage, d**2 / (d**2 + 3), atol=1e-13)
    assert_allclose(fit.df, fit.shrinkage.sum())


@both_shapes
@pytest.mark.parametrize("lam", [0.0, 1e-12, 2.0, 1e12])
def test_loo_equals_refitting_without_each_row(X, y, lam):
    weights, rows = some_weights(len(y)), np.arange(len(y))
    with_own_dummy = np.column_stack([X[:, :-1], rows == 0])
    for design in (X, with_own_dummy):
        fits = [fit_at(design, y, lam, np.where(rows == i, 0, weights)) for i in rows]
        errors = y - [row @ f.coef + f.intercept for row, f in zip(design, fits, strict=True)]
        assert_allclose(fit_at(design, y, lam, weights).loo, np.average(errors**2, weights=weights))


def test_zero_weights_delete_rows_also_when_standardising():
    weights = np.where(np.arange(50) < 30, 1.0, 0.0)
    design = np.column_stack([X[:, :4] * [1, 10, 100, 1e7], np.where(weights > 0, 0.1, 5)])
    fit = ridge(design, Y, 2.0, weights=weights, standardize=True)
    spread = design[:30, :4].std(0)
    peer = Ridge(2.0).fit(design[:30, :4] / spread, Y[:30])
    assert_allclose(fit.coef, np.r_[peer.coef_ / spread, 0])
    assert_allclose(fit.intercept, peer.intercept_)


@both_shapes
@pytest.mark.parametrize("kind", ["graded", "outlying scales", "collinear", "offset"])
def test_accuracy_on_awkward_data(X, y, kind):
    p, scales, rng = X.shape[1], np.ones(X.shape[1]), np.random.default_rng(4)
    if kind == "graded":
        scales = rng.permutation(np.geomspace(1e-8, 1e8, p))
    elif kind == "outlying scales":
        scales[[1, 3]] = 1e-8, 1e8
    elif kind == "collinear":
        X = X[:, :1] + 1e-6 * X
    else:
        X = X + 1e8
    for lam in (1e-30, 1e-8, 1.0):
        expected = to_100_digits(X * scales, y, lam) * scales
        found = fit_at(X * scales, y, lam).coef * scales
        assert_allclose(found, expected, atol=1e-8 * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize("largest", [1, 1e16])
@pytest.mark.slow
def test_a_large_ill_conditioned_design_in_any_units(largest):
    rng = np.random.default_rng(0)
    rows, coef = rng.standard_normal((200, 130)), rng.standard_normal(130)
    rows, scales = rows[:, :1] + 1e-4 * rows, rng.permutation(np.geomspace(1, largest, 130))
    assert_allclose(fit_at(rows * scales, rows @ coef, 0.0).coef * scales, coef, atol=1e-8)


def test_no_penalty_gives_the_minimum_norm_fit():
    slopes = np.linalg.lstsq(X[:, :4] - X[:, :4].mean(0), Y)[0]
    duplicate = fit_at(np.column_stack([X[:, :4], X[:, 0]]), Y, 0.0)
    assert_allclose(duplicate.coef, [slopes[0] / 2, *slopes[1:], slopes[0] / 2])
    assert duplicate.df == pytest.approx(4)
    constant = fit_at(np.column_stack([X[:, :4], np.full(50, 0.1)]), Y, 0.0)
    assert_allclose(constant.coef, [*slopes, 0])
    repeated_rows = WIDE_X[np.arange(20) // 2]
    expected = np.linalg.pinv(repeated_rows - repeated_rows.mean(0), rtol=1e-10) @ WIDE_Y
    assert_allclose(fit_at(repeated_rows, WIDE_Y, 0.0).coef, expected)


def test_degenerate_data():
    assert fit_at(X, Y, 1.0).coef[0] == pytest.approx(2.83, abs=0.005)
    one_row = fit_at(X, Y, 1.0, np.arange(50) < 1)
    assert_array_equal(flattened(one_row), [Y[0], *[0] * 6, np.nan, np.nan])
    assert_array_equal(fit_at(X, np.full(50, 0.1), 1.0).coef, 0)
    assert_array_equal(fit_at(np.ones((50, 5)), Y, 0.0).coef, 0)
    assert_allclose(fit_at(X, Y * 1e-10, 1.0).coef, fit_at(X, Y, 1.0).coef * 1e-10)


def test_bad_arguments_are_named():
    for message, call in {
        "lam must be finite and non-negative": lambda: fit_at(X, Y, -1.0),
        "X must be finite": lambda: fit_at(np.where(X > 2, np.inf, X), Y, 1.0),
        "weights must be": lambda: fit_at(X, Y, 1.0, np.zeros(50)),
        "use jax.vmap": lambda: ridge(X, Y, [1.0, 2.0]),
        "bound must be": lambda: ridge_constrained(X, Y, -1.0),
        "sigma2 must be": lambda: ridge_risk(np.ones(3), 1.0, -1.0, 1.0),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@both_shapes
def test_a_grid_of_penalties_shares_one_factorisation(X, y):
    for function in (ridge, ridge_constrained):
        grid = jax.vmap(lambda lam, function=function: function(X, y, lam))
        lines = jax.jit(grid).lower(np.ones(37)).as_text().splitlines()
        factorisations = [line for line in lines if "custom_call @lapack" in line]
        assert factorisations
        assert not any("<37x" in line for line in factorisations)


@pytest.mark.parametrize("size", [1.0, 1e20, 1e-25])
def test_float32(float32, size):
    X32, y32 = np.float32(X * size), np.float32(Y)
    for lam in (0.0, 1.0):
        expected = to_100_digits(X * size, Y, lam)
        fit = ridge(X32, y32, lam)
        assert_allclose(fit.coef, expected, atol=3e-6 * np.abs(expected).max())
        assert fit.loo.dtype == np.float32
        assert np.isfinite([fit.loo, fit.gcv, *fit.shrinkage]).all()


def test_float32_says_when_a_column_is_lost_in_its_offset(float32):
    with pytest.warns(ConvergenceWarning, match="float64"):
        ridge(np.float32(X + 1e7 * np.eye(5)[0]), np.float32(Y), 1.0)


@pytest.mark.slow
@both_shapes
def test_derivatives_of_two_orders_at_ties_and_zero_weights(X, y):
    """Against plain autodiff of the normal equations; a difference cannot straddle weight zero."""
    X, y, rng = X[:8, : X.shape[1] // 5 + 2], y[:8], np.random.default_rng(5)
    direction = (rng.standard_normal(X.shape), *rng.standard_normal((2, 8)), 0.7)
    mix = rng.standard_normal(X.shape[1] + 4)

    def derivatives(function):
        def total(X, y, weights, lam, n_rows):
            # The slope in λ alone takes its own route, which must itself be differentiable.
            value, slope = jax.jvp(lambda lam: function(X, y, weights, lam, n_rows), (lam,), (1.0,))
            return mix @ (value + slope)

        def both_modes(*at, n_rows):
            value, forward = jax.linearize(lambda *at: total(*at, n_rows), *at)
            return value, forward(*direction), jax.linear_transpose(forward, *at)(1.0)

        return jax.jit(both_modes)

    ours = derivatives(lambda X, y, w, lam, _: flattened(ridge(X, y, lam, weights=w)))
    theirs = derivatives(by_normal_equations)
    for design, weights in [(orthonormal_like(X), np.ones(8)), (X, some_weights(8))]:
        found, expected = (
            jax.tree.leaves(f(design, y, weights, 0.5, n_rows=float((weights > 0).sum())))
            for f in (ours, theirs)
        )
        for leaf, truth in zip(found, expected, strict=True):
            assert_allclose(leaf, truth, atol=1e-9 * np.abs(truth).max(), equal_nan=False)
    assert np.isnan(ours(X, y, np.ones(8), -1.0, n_rows=8.0)[2][0]).all()


@pytest.mark.slow
def test_hessian_in_the_data_when_standardising():
    def gradient(X):
        def total(X):
            fit = ridge(X, WIDE_Y[:8], 0.5, standardize=True)
            return fit.coef.sum() + fit.loo + fit.shrinkage[1]

        return jax.grad(total)(X)

    assert_derivative_matches_differences(gradient, WIDE_X[:8, :3])


def test_derivatives_of_an_interpolating_fit():
    def unpenalised(X, y):
        return flattened(ridge(X, y, 0.0, weights=some_weights(8)))

    assert_derivative_matches_differences(unpenalised, WIDE_X[:8, :12], WIDE_Y[:8])


@both_shapes
def test_constrained_form_is_the_penalised_form(X, y):
    for lam in (1e-3, 1.0, 1e6):
        penalised = fit_at(X, y, lam)
        fit = ridge_constrained(X, y, penalised.coef @ penalised.coef)
        assert_allclose(fit.lam, lam, rtol=1e-8)
        assert_allclose(flattened(fit), flattened(penalised))
    for bound in (1e3, np.inf):
        slack = ridge_constrained(X, y, bound)
        assert slack.lam == 0
        assert_allclose(slack.coef, fit_at(X, y, 0.0).coef)
    nothing = ridge_constrained(X, y, 0.0)
    assert_array_equal([nothing.lam, nothing.df, *nothing.coef], [np.inf, 0, *[0] * X.shape[1]])
    assert_allclose(nothing.intercept, y.mean())
    with pytest.warns(ConvergenceWarning):
        assert ridge_constrained(X, y, 1.0, max_iter=1).info.status == Status.NOT_CONVERGED


def test_constrained_form_in_float32(float32):
    for bound in np.geomspace(1e-8, 13, 20):
        coef = np.asarray(ridge_constrained(np.float32(X), np.float32(Y), bound).coef)
        assert_allclose(coef @ coef, bound, rtol=1e-5)


@pytest.mark.slow
def test_constrained_derivatives_of_two_orders():
    def value_and_slope(X, y, weights, bound):
        def coef(bound):
            return ridge_constrained(X, y, bound, weights=weights).coef

        return jnp.hstack(jax.jvp(coef, (bound,), (jnp.ones(()),)))

    arguments = orthonormal_like(X[:8, :3]), Y[:8], np.ones(8)
    assert_derivative_matches_differences(value_and_slope, *arguments, 2.0)


def test_risk_is_the_bias_and_variance_of_the_estimator():
    centred, truth = X - X.mean(0), np.array([3.0, -2.0, 0.0, 0.5, 1.0])
    _, d, Vt = np.linalg.svd(centred, full_matrices=False)
    estimator = Vt @ np.array([fit_at(X, unit, 20.0).coef for unit in np.eye(50)]).T
    risk = ridge_risk(d, Vt @ truth, 4.0, 20.0)
    assert_allclose(risk.bias2, (estimator @ centred @ truth - Vt @ truth) ** 2)
    assert_allclose(risk.variance, 4 * (estimator**2).sum(axis=1))
    assert_allclose(risk.ratio, risk.mse / (4 / d**2))


def test_loss_ratio_crosses_one_where_the_formula_says():
    risk = ridge_risk(np.sqrt([0.0, 0.5, 1.0]), 2.0, 1.0, 1.0)
    assert_allclose(risk.ratio, [0, 1, 1.25])
    assert_allclose(risk.bias2[0], 4)
