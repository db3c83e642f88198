import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxreg
from jaxreg import RankWarning, Status, ols, ols_diagnostics
from tests import reference
from tests.problems import BASE_X as X
from tests.problems import BASE_Y as Y
from tests.problems import WIDE_X, WIDE_Y, assert_derivative_matches_differences

WEIGHTS = np.random.default_rng(2).uniform(0.5, 2, 50)
FIRST_30 = np.where(np.arange(50) < 30, WEIGHTS, 0)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def textbook(X, y, weights=None):
    """Parameters, (XᵀWX)⁻¹, residuals and σ² by the normal equations."""
    weights = np.ones(len(y)) if weights is None else weights
    bread = np.linalg.inv(X.T * weights @ X)
    params = bread @ (X.T * weights @ y)
    residual = y - X @ params
    return params, bread, residual, weights @ residual**2 / (len(y) - X.shape[1])


def replacing_last_column(column):
    return np.column_stack([X[:, :4], np.broadcast_to(column, 50)])


def deficient(*args, **kwargs):
    with pytest.warns(RankWarning):
        return ols(*args, **kwargs)


@pytest.mark.parametrize("spec", reference.files("ols"))
def test_matches_r(spec):
    X, y = reference.design(spec)
    (case,) = spec["cases"]
    new, level = np.array(case["params"]["x_new"]), case["params"]["level"]
    fit = ols(X, y)

    @jax.jit
    def inference(fit):
        t, f, rows = fit.t_test(), fit.f_test(), ols_diagnostics(fit, X, y)
        found = {"t": t.statistic, "p_value": t.p_value, "f": f.statistic, "f_p_value": f.p_value}
        found |= {"df_model": f.df_num, "pred_mean": fit.predict(new)}
        found |= {"leverage": rows.leverage, "cooks_distance": rows.cooks_distance}
        limits = {"ci": t.interval(level)}
        limits["pred_ci"], limits["pred_pi"] = (
            fit.interval(new, level=level, kind=kind) for kind in ("mean", "prediction")
        )
        for name, both in limits.items():
            found[f"{name}_lower"], found[f"{name}_upper"] = both.T
        return found

    found = inference(fit) | {"se": fit.stderr, "sigma": np.sqrt(fit.sigma2)}
    found |= {name: getattr(fit, name) for name in ("coef", "intercept", "rss", "r2", "df_resid")}
    for name, value in found.items():
        assert_allclose(value, case["answer"][name], rtol=1e-8, atol=1e-300, err_msg=name)


@pytest.mark.parametrize("spec", reference.files("ols_certified"))
def test_is_within_a_digit_of_lm_on_nist_in_any_row_order(spec):
    X, y = reference.design(spec)
    (case,) = spec["cases"]
    answer, rng = case["answer"], np.random.default_rng(0)
    certified = {"coef": np.r_[answer["intercept"], answer["coef"]], "se": np.array(answer["se"])}
    for order in [np.arange(len(y)), *(rng.permutation(len(y)) for _ in range(10))]:
        fit = ols(X[order], y[order])
        for name, found in {"coef": fit.params, "se": fit.stderr}.items():
            truth = certified[name].astype(float)
            error = np.abs(found - truth) / np.where(truth == 0, 1, np.abs(truth))
            assert error.max() <= 10 ** (1 - case["check"][f"digits_r_lm_{name}"]), name


def test_weighted_fit_and_contrasts_match_the_normal_equations():
    fit = ols(X, Y, weights=FIRST_30)
    params, bread, residual, sigma2 = textbook(with_ones(X[:30]), Y[:30], WEIGHTS[:30])
    assert fit.df_resid == 24
    assert_allclose(fit.params, params)
    assert_allclose(fit.cov, sigma2 * bread)
    assert_array_equal(fit.cov, fit.cov.T)
    centred = Y - np.average(Y, weights=FIRST_30)
    assert_allclose(fit.r2, 1 - WEIGHTS[:30] @ residual**2 / (FIRST_30 @ centred**2))

    R, value = np.array([[1.0, 0, 1, 0, 0, 1], [0, 0, 0, 1, -1, 0]]), np.array([0.1, 0.0])
    distance, cov = R @ params - value, sigma2 * R @ bread @ R.T
    t, f = fit.t_test(R[0], value[0]), fit.f_test(R, value)
    assert_allclose(t.statistic, distance[0] / np.sqrt(cov[0, 0]))
    assert_allclose(t.p_value, 2 * stats.t.sf(abs(t.statistic), 24))
    assert_allclose(f.statistic, distance @ np.linalg.solve(cov, distance) / 2)
    assert_allclose(f.p_value, stats.f.sf(f.statistic, 2, 24))


def test_no_intercept():
    fit = ols(X, Y, intercept=False)
    params, bread, residual, sigma2 = textbook(X, Y)
    assert fit.intercept == 0
    assert_allclose(fit.params, params)
    assert_allclose(fit.cov, sigma2 * bread)
    assert_allclose(fit.r2, 1 - residual @ residual / (Y @ Y))


def test_robust_covariances_are_the_sandwiches():
    def robust(X, y, weights):
        fits = {k: ols(X, y, weights=weights, cov_type=k) for k in ("HC0", "HC1", "HC2", "HC3")}
        return {kind: fit.cov for kind, fit in fits.items()}, fits["HC3"].f_test().statistic

    robust, rows, w = jax.jit(robust), with_ones(X[:30]), WEIGHTS[:30]
    params, bread, residual, _ = textbook(rows, Y[:30], w)
    slack = 1 - w * np.einsum("ij,jk,ik->i", rows, bread, rows)
    covs, f = robust(X, Y, FIRST_30)
    for kind, discount in {"HC0": 1, "HC1": 24 / 30, "HC2": slack, "HC3": slack**2}.items():
        expected = bread @ (rows.T * (w * residual) ** 2 / discount) @ rows @ bread
        assert_allclose(covs[kind], expected, err_msg=kind)
    assert_allclose(f, params[1:] @ np.linalg.solve(expected[1:, 1:], params[1:]) / 5)

    covs, _ = robust(replacing_last_column(np.arange(50) == 0), Y, FIRST_30)
    assert np.isfinite(covs["HC1"]).all()
    assert np.isnan(np.diag(covs["HC3"])).tolist() == [False] * 5 + [True]


def test_hat_matrix_and_gauss_markov():
    rows = with_ones(X)
    estimator = np.array([ols(X, unit).params for unit in np.eye(50)]).T
    hat, fit = rows @ estimator, ols(X, Y)
    assert_allclose(hat, rows @ np.linalg.inv(rows.T @ rows) @ rows.T, atol=1e-14)
    assert_allclose(hat @ hat, hat, atol=1e-14)
    assert_allclose(fit.cov, fit.sigma2 * estimator @ estimator.T)
    # Weighted least squares is another linear unbiased estimator, so its variance is larger.
    other = np.array([ols(X, unit, weights=WEIGHTS).params for unit in np.eye(50)]).T
    assert_allclose(other @ rows, np.eye(6), atol=1e-14)
    assert np.linalg.eigvalsh(other @ other.T - estimator @ estimator.T).min() > 0


def test_diagnostics_equal_deleting_each_row():
    fit = ols(X, Y, weights=FIRST_30)
    found = ols_diagnostics(fit, X, Y, weights=FIRST_30)
    for i in range(3):
        without = ols(X, Y, weights=np.where(np.arange(50) == i, 0, FIRST_30))
        row, shift = np.r_[1, X[i]], np.asarray(fit.params - without.params)
        variance = without.sigma2 / WEIGHTS[i] + row @ without.cov @ row
        assert_allclose(found.studentized[i], (Y[i] - row @ without.params) / np.sqrt(variance))
        assert_allclose(found.cooks_distance[i], shift @ np.linalg.solve(fit.cov, shift) / 6)
    assert_allclose(found.fitted + found.residuals, Y)
    assert_allclose(found.leverage.sum(), 6)
    assert_array_equal(found.cooks_distance[30:], 0)
    with pytest.raises(ValueError, match="those that gave this fit"):
        ols_diagnostics(fit, X, Y[::-1], weights=FIRST_30)


@pytest.mark.slow
def test_95_percent_intervals_cover_95_percent():
    truth, new = np.array([1.0, 3.0, -2.0]), np.array([[2.0, -1.0]])
    mean = truth @ [1, *new[0]]

    def draw(key):
        noise = jax.random.normal(key, (9,))
        return ols(X[:8, :2], with_ones(X[:8, :2]) @ truth + noise[:8]), mean + noise[8]

    fits, future = jaxreg.replicate(jax.random.key(0), draw, 20_000)
    for limits, target in [
        (fits.t_test().interval(), truth),
        (fits.interval(new)[:, 0], mean),
        (fits.interval(new, kind="prediction")[:, 0], np.asarray(future)),
    ]:
        limits = np.asarray(limits)
        covered = (limits[..., 0] < target) & (target < limits[..., 1])
        assert_allclose(covered.mean(axis=0), 0.95, atol=3.3 * np.sqrt(0.95 * 0.05 / 20_000))


def test_methods_broadcast_over_batch_axes_of_equal_size():
    responses = np.random.default_rng(3).standard_normal((6, 6, 50))
    fits = [[ols(X, y) for y in row] for row in responses]
    batch = jax.tree.map(lambda *x: np.reshape(x, (6, 6, *x[0].shape)), *itertools.chain(*fits))
    assert_allclose(batch.t_test().interval()[1, 4], fits[1][4].t_test().interval())
    assert_allclose(batch.f_test().p_value[1, 4], fits[1][4].f_test().p_value)
    with pytest.raises(TypeError, match="one concrete fit"):
        batch.summary()


@pytest.mark.parametrize("constant", [0.1, 0.0, 1e8])
def test_constant_column_is_dropped(constant):
    fit = deficient(replacing_last_column(constant), Y)
    params, bread, _, sigma2 = textbook(with_ones(X[:, :4]), Y)
    assert fit.coef[4] == 0
    assert fit.estimable.tolist() == [True] * 5 + [False]
    assert_allclose(fit.params[:5], params)
    assert_allclose(fit.stderr, np.r_[np.sqrt(sigma2 * np.diag(bread)), np.nan])
    assert fit.f_test().df_num == 4
    limits = fit.interval([[0, 0, 0, 0, constant], [0, 0, 0, 0, constant + 1e3]])
    assert np.isfinite(limits).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("scales", [np.ones(5), np.array([1e8, 1, 1e-8, 1, 1e8])])
def test_duplicate_columns_share_their_coefficient(scales):
    fit = deficient(replacing_last_column(X[:, 0]) * scales, Y)
    params, bread, _, sigma2 = textbook(with_ones(X[:, :4]), Y)
    stderr = np.sqrt(sigma2 * np.diag(bread))
    assert_allclose(fit.coef * scales, [params[1] / 2, *params[2:], params[1] / 2])
    assert_allclose(fit.stderr * np.r_[1, scales], [stderr[0], np.nan, *stderr[2:], np.nan])
    assert_allclose(fit.t_test(np.array([0, 1, 0, 0, 0, 1]) * scales[0]).stderr, stderr[1])
    assert np.isnan(fit.f_test(np.eye(6)[1:3]).p_value)
    assert "not estimable" in fit.summary()


def test_deficient_fits_have_least_norm_in_the_units_of_x():
    dummies = np.column_stack([X[:, :2], np.eye(3)[np.arange(50) % 3]])
    combined = replacing_last_column(100 * X[:, 0] - X[:, 1])
    for design, y in [(dummies, Y), (combined, Y), (WIDE_X * np.geomspace(1, 100, 50), WIDE_Y)]:
        expected = np.linalg.pinv(design - design.mean(0), rtol=1e-10) @ y
        assert_allclose(deficient(design, y).coef, expected, atol=1e-11)
    assert deficient(dummies, Y).estimable.tolist() == [False, True, True, False, False, False]


def test_dependence_is_found_through_the_rounding_of_an_offset():
    celsius_and_kelvin = replacing_last_column(X[:, 0] + 273.15)
    assert deficient(celsius_and_kelvin, Y).df_resid == 45


def test_offsets_and_units_change_nothing_else():
    base, shift = ols(X, Y), np.array([1e8, 0, 0, 0, 0])
    assert_allclose(base.coef, [2.9396, -1.9665, -0.0252, -0.0719, 1.0395], atol=5e-5)
    shifted = ols(X + shift, Y)
    assert_allclose(shifted.coef, base.coef, atol=1e-7)
    assert_allclose(shifted.stderr[1:], base.stderr[1:], rtol=1e-7)
    assert_allclose(shifted.interval(X[:2] + shift), base.interval(X[:2]), atol=1e-6)
    for scales, unit in [([1e7, 1, 1, 1, 1], 1e10), ([1e8, 1, 1, 1, 1e-8], 1e-10)]:
        scaled = ols(X * scales, Y * unit)
        assert_allclose(scaled.coef * np.array(scales), base.coef * unit)
        assert_allclose(scaled.t_test().statistic, base.t_test().statistic)


def test_too_few_rows_for_inference():
    one = deficient(X, Y, weights=np.arange(50) < 1)
    assert_array_equal(one.params, [Y[0], 0, 0, 0, 0, 0])
    exact = ols(X, Y, weights=np.arange(50) < 6)
    assert_allclose(with_ones(X[:6]) @ exact.params, Y[:6])
    for fit in (one, exact):
        assert fit.df_resid == 0
        assert np.isnan(
            [fit.sigma2, *fit.stderr, *fit.t_test().p_value, fit.f_test().p_value]
        ).all()
    single = deficient([[2.0]], [3.0])
    assert_array_equal(single.params, [3, 0])


def test_constant_response():
    fit = ols(X, np.full(50, 0.1))
    assert_array_equal(fit.params, [0.1, 0, 0, 0, 0, 0])
    assert np.isnan(fit.r2)


def test_bad_arguments_are_named():
    fit = ols(X, Y)
    for message, call in {
        "X must be finite": lambda: ols(np.where(X > 2, np.inf, X), Y),
        "y must be finite": lambda: ols(X, np.where(Y > 5, np.nan, Y)),
        "weights must be": lambda: ols(X, Y, weights=np.r_[-1, np.ones(49)]),
        "not all zero": lambda: ols(X, Y, weights=np.zeros(50)),
        "one-dimensional": lambda: ols(X, Y[:, None]),
        "empty": lambda: ols(X[:0], Y[:0]),
        "cov_type": lambda: ols(X, Y, cov_type="HC4"),
        "ridge at lam=0": lambda: ols(np.zeros((2, 40_000)), np.zeros(2)),
        "level": lambda: fit.interval(X, level=95),
        "a must have shape": lambda: fit.t_test(np.ones(5)),
        "independent": lambda: fit.f_test(np.ones((2, 6))),
        "names": lambda: fit.summary(["a"]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_summary_shows_each_parameter():
    fit = ols(X, Y)
    lines = fit.summary(list("abcde")).splitlines()
    assert lines[0].split() == ["estimate", "stderr", "t", "p", "2.5%", "97.5%"]
    assert [line.split()[0] for line in lines[1:7]] == ["intercept", *"abcde"]
    assert_allclose([float(line.split()[1]) for line in lines[1:7]], fit.params, rtol=1e-5)
    assert f"adjusted {1 - (1 - float(fit.r2)) * 49 / 44:.4f}" in lines[9]


@pytest.mark.parametrize("size", [1.0, 1e20, 1e-25])
def test_float32(float32, size):
    fit = ols(np.float32(X * size), np.float32(Y * size))
    params, bread, _, sigma2 = textbook(with_ones(X), Y)
    assert fit.coef.dtype == np.float32
    assert_allclose(fit.coef, params[1:], atol=2e-6)
    assert_allclose(fit.stderr[1:], np.sqrt(sigma2 * np.diag(bread))[1:], rtol=1e-5)
    with pytest.warns(RankWarning, match="float64"):
        ols(np.float32(replacing_last_column(X[:, 0] + X[:, 1]) * size), np.float32(Y))


def test_derivatives_at_tied_singular_values():
    def estimates(X, y, weights):
        fit = ols(X, y, weights=weights)
        return jnp.concatenate([fit.params, fit.stderr, fit.t_test().p_value])

    orthonormal = np.linalg.qr(X - X.mean(0))[0]
    assert_derivative_matches_differences(estimates, orthonormal, Y, np.ones(50))


@pytest.mark.slow
def test_gradient_at_zero_weights_and_its_own_derivative():
    def gradient(fit, weights, X):
        return jax.grad(lambda w, X: fit(X, w).sum(), (0, 1))(weights, X)

    def plain(X, weights):
        rows = jnp.column_stack([jnp.ones(50), X])
        return jnp.linalg.solve(rows.T * weights[None] @ rows, (weights * Y) @ rows)

    def both_orders(fit):
        return jax.jit(lambda *at: jax.jvp(lambda *a: gradient(fit, *a), at, (Y, X[::-1])))

    found = both_orders(lambda X, w: ols(X, Y, weights=w).params)
    for ours, theirs in zip(
        *(jax.tree.leaves(f(FIRST_30, X)) for f in (found, both_orders(plain))), strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-12, equal_nan=False)
    assert all(np.isnan(leaf).all() for leaf in found(-FIRST_30, X)[0])


@pytest.mark.slow
def test_minimum_norm_fit_of_wide_data_is_differentiable():
    def fit(X, y):
        fit = ols(X, y)
        return jnp.where(fit.info.status == Status.RANK_DEFICIENT.value, fit.params, jnp.nan)

    assert_derivative_matches_differences(fit, WIDE_X[:6, :9], WIDE_Y[:6])
