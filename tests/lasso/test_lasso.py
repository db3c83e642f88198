"""The lasso family against R's answers, its optimality conditions and awkward inputs."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso

import jaxreg
from jaxreg._core import bands
from jaxreg._data import gram
from jaxreg._l1.tableau import knots_per_block
from jaxreg._penalised.scaling import forms_gram
from tests import reference
from tests.lasso.designs import HARD_CASES, WIDE_P
from tests.optimality import elastic_net_violation, subgradient_gap
from tests.problems import BASE_X, BASE_Y, WIDE_X, WIDE_Y

BASE_LASSO = np.array([2.7785, -1.8557, 0, -0.0002, 0.9662])
BASE_OLS = np.array([2.9396, -1.9665, -0.0252, -0.0719, 1.0395])
PRINTED = 6e-5


@pytest.mark.parametrize("spec", reference.files("lasso", "elastic_net", "lasso_constrained"))
def test_reference_answers(spec):
    X, y = reference.design(spec)
    for case in spec["cases"]:
        settings, answer = case["params"], case["answer"]
        if spec["method"] == "lasso_constrained":
            fit = jaxreg.lasso_constrained(X, y, settings["s"])
            assert fit.lam == pytest.approx(answer["equivalent_lambda"], rel=1e-6)
        elif spec["method"] == "lasso":
            fit = jaxreg.lasso(X, y, settings["lambda"])
        else:
            fit = jaxreg.elastic_net(X, y, settings["lambda"], settings["alpha"])
        assert np.sum((y - X @ fit.coef - fit.intercept) ** 2) == pytest.approx(answer["rss"], 1e-7)
        if case["check"]["unique"]:
            expected = reference.dense(answer["coef"])
            assert_allclose(fit.coef, expected, atol=1e-7 * np.abs(expected).max())
            assert_array_equal(fit.coef != 0, expected != 0)
            assert fit.intercept == pytest.approx(answer["intercept"], rel=1e-6)


def wide_design(kind, rng):
    X, y = rng.standard_normal((30, WIDE_P)), rng.standard_normal(30)
    twins = np.tile(X[:, : WIDE_P // 2], 2)
    return {
        "gaussian": (X, y),
        "twins": (twins, y),
        "near twins": (twins + 10.0 ** -rng.integers(4, 11) * X[::-1], y),
        "binary": (1.0 * (X > 0.8), 1.0 * (y > 0)),
        "smooth": (X.cumsum(1) / 10, y),
        "repeated rows": (np.tile(X[:15], (2, 1)), np.tile(y[:15], 2)),
    }[kind]


@pytest.mark.parametrize("l1_ratio", [1.0, 0.99, 0.5])
@pytest.mark.parametrize(
    "kind",
    ["gaussian", "twins", "binary", "repeated rows"]
    + [pytest.param(kind, marks=pytest.mark.slow) for kind in ("near twins", "smooth")],
)
def test_wide_paths_are_optimal(kind, l1_ratio):
    rng = np.random.default_rng(0)
    for _ in range(12):
        X, y = wide_design(kind, rng)
        lams = jaxreg.lasso_lams(X, y, n_lams=20, min_ratio=1e-4)
        path = jaxreg.lasso_path(X, y, lams, l1_ratio=l1_ratio)
        assert elastic_net_violation(X, y, path, l1_ratio) < 1e-7


@pytest.mark.slow
def test_the_solver_does_not_cycle_among_near_twins():
    for table in HARD_CASES["near_twins"]:
        X, y = table[:, :-1], table[:, -1]
        assert not forms_gram(*X.shape, by_homotopy=True)
        path = jaxreg.lasso_path(X, y, jaxreg.lasso_lams(X, y, n_lams=20, min_ratio=1e-4))
        assert elastic_net_violation(X, y, path) < 1e-7


@pytest.mark.slow
def test_a_long_path_with_large_blocks_is_optimal():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((310, 600))
    y = X[:, :200].sum(1) + rng.standard_normal(310)
    path = jaxreg.lasso_path(X, y, [1.0, 0.01])
    assert path.df[-1] > 290
    assert knots_per_block(len(X) - 1) >= 32
    assert elastic_net_violation(X, y, path) < 1e-10


@pytest.mark.slow
def test_a_very_wide_path_among_twins_is_exact():
    rng = np.random.default_rng(0)
    X = np.tile(rng.standard_normal((64, 4100)), 2)
    y = X[:, :20].sum(1) + rng.standard_normal(64)
    path = jaxreg.lasso_path(X, y, np.geomspace(2, 1e-5, 30))
    assert path.df[-1] == 63
    assert elastic_net_violation(X, y, path) < 1e-10


def test_a_large_gram_matrix_is_formed_in_pieces():
    rng = np.random.default_rng(0)
    n, p = 2 * bands._BAND_ROWS + 1, gram._LARGE_ORDER + 1
    X, weights = rng.standard_normal((n, p)), rng.uniform(0, 2, n)
    y = X[:, ::10].sum(1) + rng.standard_normal(n)
    path = jaxreg.lasso_path(X, y, [0.5, 1e-3], weights=weights)
    assert path.df[-1] > 7 * p // 8
    assert elastic_net_violation(X, y, path, weights=weights) < 1e-10


@pytest.mark.slow
def test_vmapped_wide_elastic_nets_pass_through_every_size_of_block():
    rng, n = np.random.default_rng(0), gram._LEAST_BUCKETED + 2
    Xs, y, lams = rng.standard_normal((2, n, 600)), rng.standard_normal(n), np.geomspace(1, 0.01)
    paths = jax.vmap(lambda X: jaxreg.lasso_path(X, y, lams, l1_ratio=0.3))(Xs)
    assert set(np.ceil(np.asarray(paths.df[1]) / (n / 4)).tolist()) >= {1, 2, 3, 4, 5}
    assert elastic_net_violation(Xs[1], y, jax.tree.map(lambda x: x[1], paths), 0.3) < 1e-10


def test_a_wide_elastic_net_can_keep_more_variables_than_rows():
    fit = jaxreg.elastic_net(WIDE_X, WIDE_Y, 0.1, 0.1)
    assert fit.df > 20
    assert elastic_net_violation(WIDE_X, WIDE_Y, fit, 0.1) < 1e-10


@pytest.mark.slow
def test_wide_data_form_no_square_array():
    def forms_square(n, l1_ratio):
        gradient = jax.grad(lambda X: jaxreg.elastic_net(X, np.zeros(n), 0.1, l1_ratio).coef.sum())
        return "777,777" in str(jax.make_jaxpr(gradient)(np.zeros((n, 777))))

    assert forms_square(800, 1.0), "the control"
    assert not forms_square(10, 1.0)
    assert not forms_square(10, 0.5)


def test_a_tiny_penalty_keeps_fewer_variables_than_rows():
    top = np.abs((WIDE_Y - WIDE_Y.mean()) @ WIDE_X).max() / 20
    assert jaxreg.lasso(WIDE_X, WIDE_Y, top / 1e4).df == 19


def test_weights_and_standardising_agree_with_scikit_learn():
    weights = np.random.default_rng(0).uniform(0, 2, 50) * (np.arange(50) < 30)
    X = BASE_X * [1, 100, 1e-3, 1, 5]
    fit = jaxreg.lasso(X, BASE_Y, 0.1, weights=weights, standardize=True)
    scale = np.sqrt(np.diag(np.cov(X.T, aweights=weights, bias=True)))
    peer = Lasso(0.1, tol=1e-14).fit(X[:30] / scale, BASE_Y[:30], sample_weight=weights[:30])
    assert_allclose(fit.coef, peer.coef_ / scale, rtol=1e-9)
    assert fit.intercept == pytest.approx(peer.intercept_)

    X[:, 2] = 0.1
    assert jaxreg.lasso(X, BASE_Y, 0.0, weights=weights, standardize=True).coef[2] == 0


def test_without_an_intercept():
    fit = jaxreg.lasso(BASE_X[:, :1], BASE_Y, 0.1, intercept=False)
    x = BASE_X[:, 0]
    assert fit.coef[0] == pytest.approx((x @ BASE_Y - 5) / (x @ x))
    assert fit.intercept == 0


def test_one_column_is_a_soft_threshold():
    assert jaxreg.lasso(BASE_X[:, :1], BASE_Y, 0.1).coef[0] == pytest.approx(2.5292, abs=PRINTED)


def test_one_row_gives_its_own_response():
    fit = jaxreg.lasso(BASE_X[:1], BASE_Y[:1], 0.1)
    assert not fit.coef.any()
    assert fit.intercept == BASE_Y[0]


def test_duplicate_columns_share_one_coefficient():
    X = BASE_X.copy()
    X[:, 2] = X[:, 0]
    coef = np.asarray(jaxreg.lasso(X, BASE_Y, 0.1).coef)
    assert coef[0] + coef[2] == pytest.approx(2.7785, abs=PRINTED)
    coef = jaxreg.elastic_net(X, BASE_Y, 0.1, 0.99).coef
    assert_allclose([coef[0], coef[2]], 1.3887, atol=PRINTED)


@pytest.mark.parametrize("unit", [1, 1e-5, 1e10, 1e-10])
def test_offsets_and_the_units_of_y(unit):
    X = BASE_X + np.array([1e8, 0, 0, 0, 0])
    assert_allclose(
        jaxreg.lasso(X, BASE_Y * unit, 0.1 * unit).coef / unit, BASE_LASSO, atol=PRINTED
    )


@pytest.mark.parametrize("unit", [1e20, 1e-25])
def test_float32_columns_whose_squares_leave_its_range(unit, float32):
    fit = jaxreg.lasso(BASE_X * unit, BASE_Y, 0.1 * unit)
    assert_allclose(fit.coef * unit, BASE_LASSO, atol=PRINTED)
    assert_allclose(jaxreg.lasso(BASE_X * unit, BASE_Y * unit, 0.0).coef, BASE_OLS, atol=PRINTED)


def test_the_ends_of_the_path():
    assert_allclose(jaxreg.lasso(BASE_X, BASE_Y, 0.0).coef, BASE_OLS, atol=PRINTED)
    path = jaxreg.lasso_path(BASE_X, BASE_Y)
    assert path.df[0] == 0 < path.df[1]
    assert path.intercept[0] == pytest.approx(BASE_Y.mean())
    assert path.lam[-1] / path.lam[0] == pytest.approx(1e-3)
    flat = jaxreg.lasso_path(BASE_X, np.full(50, 0.1))
    assert not flat.coef.any()
    assert np.isfinite(flat.lam).all()


def test_the_elastic_net_uses_the_textbook_scale():
    assert jaxreg.elastic_net(BASE_X, BASE_Y, 0.5, 0.5).coef[0] == pytest.approx(
        1.7253, abs=PRINTED
    )
    centred = BASE_X - BASE_X.mean(0)
    ridge = np.linalg.solve(centred.T @ centred + 25 * np.eye(5), centred.T @ BASE_Y)
    assert_allclose(jaxreg.elastic_net(BASE_X, BASE_Y, 0.5, 0.0).coef, ridge)


@pytest.mark.parametrize(
    ("weights", "lam", "expected"),
    [
        ([0, 1, 1, 1, 1], 10.0, [2.6919, 0, 0, 0, 0]),
        ([1, np.inf, np.inf, np.inf, np.inf], 0.0, [2.6919, 0, 0, 0, 0]),
        ([np.inf] * 5, 0.1, [0] * 5),
        ([0] * 5, 0.1, BASE_OLS),
        ([1, 1, 1e10, 1, 1], 0.1, BASE_LASSO),
    ],
)
def test_penalty_weights_are_taken_literally(weights, lam, expected):
    coef = jaxreg.lasso(BASE_X, BASE_Y, lam, penalty_weights=weights).coef
    assert_allclose(coef, expected, atol=PRINTED)
    assert_array_equal(coef == 0, np.equal(expected, 0))


def test_the_grid_starts_where_the_first_penalised_variable_enters():
    weights = np.r_[0, 0, np.inf, np.linspace(0.5, 2, 47)]
    lams = jaxreg.lasso_lams(WIDE_X, WIDE_Y, penalty_weights=weights)
    path = jaxreg.lasso_path(WIDE_X, WIDE_Y, [lams[0], 0.9999 * lams[0]], penalty_weights=weights)
    assert_array_equal(path.df, [2, 3])
    assert lams[-1] / lams[0] == pytest.approx(1e-2)


def test_a_vmap_over_shuffled_penalties_is_one_path():
    lams = np.random.default_rng(0).permutation(np.geomspace(3, 0.01, 13))
    swept = jax.vmap(lambda lam: jaxreg.lasso(WIDE_X, WIDE_Y, lam))
    assert_allclose(swept(lams).coef, [jaxreg.lasso(WIDE_X, WIDE_Y, lam).coef for lam in lams])
    each_lane = jax.jit(jax.vmap(lambda y: jaxreg.lasso(WIDE_X, y, 0.1))).lower(np.eye(13, 20))
    assert "13x50x50x" in each_lane.as_text(), "the control"
    assert "13x50x50x" not in jax.jit(swept).lower(lams).as_text(), "one tableau for each lane"


@pytest.mark.parametrize("lam", [0.0, 0.05, 1.0])
def test_the_constrained_form_is_the_penalised_one(lam):
    penalised = jaxreg.lasso(BASE_X, BASE_Y, lam)
    bound = np.abs(penalised.coef).sum() if lam else np.inf
    constrained = jaxreg.lasso_constrained(BASE_X, BASE_Y, bound)
    assert_allclose(constrained.coef, penalised.coef)
    assert constrained.lam == pytest.approx(lam)
    assert not jaxreg.lasso_constrained(BASE_X, BASE_Y, 0.0).coef.any()


def test_the_bound_is_on_the_weighted_norm():
    v = np.array([0, 3, np.inf, 0.25, 1])
    fit = jaxreg.lasso_constrained(BASE_X, BASE_Y, 2.0, penalty_weights=v)
    coef, residuals = np.asarray(fit.coef), BASE_Y - np.asarray(fit.predict(BASE_X))
    assert coef[2] == 0
    assert np.abs(coef) @ np.where(np.isinf(v), 0, v) == pytest.approx(2)
    assert fit.lam > 0
    assert subgradient_gap(residuals @ BASE_X / 50, coef, float(fit.lam) * v) < 1e-10
    free_only = jaxreg.lasso_constrained(BASE_X, BASE_Y, 0.0, penalty_weights=v)
    assert_allclose(free_only.coef, [np.polyfit(BASE_X[:, 0], BASE_Y, 1)[0], 0, 0, 0, 0])
    all_free = jaxreg.lasso_constrained(BASE_X, BASE_Y, 0.5, penalty_weights=np.zeros(5))
    assert_allclose(all_free.coef, BASE_OLS, atol=PRINTED)


def test_the_adaptive_lasso_weights_by_its_pilot():
    pilot = np.linalg.lstsq(np.c_[BASE_X, np.ones(50)], BASE_Y)[0][:5]
    expected = jaxreg.lasso(BASE_X, BASE_Y, 0.1, penalty_weights=pilot**-2.0).coef
    assert_allclose(jaxreg.adaptive_lasso(BASE_X, BASE_Y, 0.1, gamma=2.0).coef, expected)
    assert not jaxreg.adaptive_lasso(BASE_X, BASE_Y, 0.0, pilot=np.zeros(5)).coef.any()
    with pytest.raises(np.linalg.LinAlgError, match="pilot="):
        jaxreg.adaptive_lasso(BASE_X[:, [0, 0, 1, 2, 3]], BASE_Y, 0.1)


def test_cross_validation_matches_folds_fitted_one_by_one():
    key, lams, X = jax.random.key(0), np.geomspace(0.01, 2, 12), BASE_X * [1, 9, 1, 0.1, 1]

    def fold_error(train, test):
        path = jaxreg.lasso_path(*train, lams, standardize=True)
        return ((path.predict(test[0]) - test[1][None]) ** 2).mean(axis=1)

    expected = np.asarray(jaxreg.cross_validate(key, fold_error, (X, BASE_Y), 5))
    mean, best = expected.mean(0), expected.mean(0).argmin()
    sparsest = lams[mean <= mean[best] + expected[:, best].std(ddof=1) / np.sqrt(5)].max()
    assert sparsest > lams[best]
    for rule, lam in (("min", lams[best]), ("1se", sparsest)):
        chosen = jaxreg.lasso_cv(key, X, BASE_Y, lams, standardize=True, rule=rule)
        assert_allclose(chosen.fold_mse, expected)
        assert (chosen.lam_min, chosen.lam_1se, chosen.fit.lam) == (lams[best], sparsest, lam)
        peer = Lasso(lam, tol=1e-14).fit(X / X.std(0), BASE_Y)
        assert_allclose(chosen.fit.coef, peer.coef_ / X.std(0), rtol=1e-8)
