"""Fits meet the optimality conditions, as NumPy recomputes them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import objectives
from jaxreg._prox.designs import as_dense, narrowed
from tests.glm.problems import GROUPS, OFFSET, SEVERAL, WEIGHTS, Objective, X, Y, huber
from tests.problems import WIDE_X, WIDE_Y, no_compilation

slow = pytest.mark.slow
LOGISTIC = {"family": "binomial", "standardize": True}
EVERYTHING = {
    "family": "poisson",
    "l1_ratio": 0.7,
    "offset": OFFSET,
    "groups": GROUPS,
    "lower": np.array([0, -np.inf, 0, -0.01, -np.inf]),
    "upper": np.array([np.inf, 0, np.inf, 0.01, np.inf]),
    "penalty_weights": np.array([2, 1, 2, 0, 1]),
    "weights": WEIGHTS,
    "standardize": True,
}


def assert_optimal(X, y, lams=None, **options):
    path = jax.device_get(jaxreg.glm_path(X, y, lams, **options))
    assert path.info.ok.all()
    assert Objective(X, y, **options).worst_violation(path) < 2e-8 * path.lam.max()
    return path


@slow
@pytest.mark.parametrize(
    ("X", "y", "options"),
    [
        (X, Y["poisson"], EVERYTHING | {"l1_ratio": 1.0}),
        (X + 1, Y["binomial"], {"family": "binomial", "offset": OFFSET, "intercept": False}),
        (X, Y["multinomial"], {"family": "multinomial", "groups": GROUPS, "offset": SEVERAL / 5}),
        (X, SEVERAL, {"lower": 0.0}),
        (WIDE_X, WIDE_Y > 0, {"family": "binomial"}),
    ],
    ids=["everything", "no intercept", "multinomial", "several", "wide"],
)
def test_the_default_path_is_optimal_and_starts_where_the_first_variable_enters(X, y, options):
    path = assert_optimal(X, y, **options)
    penalised = path.coef[:, options.get("penalty_weights", np.ones(X.shape[1])) > 0]
    assert not penalised[0].any()
    assert penalised[1].any()
    assert_allclose(path.lam[-1] / path.lam[0], 1e-3 if len(X) > X.shape[1] else 1e-2)
    assert_allclose(jaxreg.glm_lams(X, y, **options), path.lam, rtol=1e-7)


@slow
def test_every_option_at_once():
    assert_optimal(X, Y["poisson"], [1.0, 0.1, 0.01], **EVERYTHING)


@slow
def test_more_non_zeros_than_the_working_set_holds():
    wide = np.random.default_rng(0).standard_normal((20, 120))
    # Under jit the rows are not padded, so the working set has 60 columns.
    options = {"family": "binomial", "l1_ratio": 0.02}
    fit = jax.jit(lambda X: jaxreg.glm(X, WIDE_Y > 0, 0.05, **options))(wide)
    assert fit.info.ok
    assert fit.df > 60
    assert Objective(wide, WIDE_Y > 0, **options).violation(fit.coef, fit.intercept, 0.05) < 1e-8


def test_a_users_huber_loss_gives_a_certified_path_that_resists_outliers():
    y = np.where(np.arange(50) % 10 == 0, 500, Y["gaussian"])
    path = assert_optimal(X, y, family=huber)
    assert_allclose(path.coef[-1], [3, -2, 0, 0, 1], atol=0.25)
    assert_allclose(path[-1].predict(X), X @ path.coef[-1] + path.intercept[-1])


@slow
def test_a_loss_may_be_written_anew_and_close_over_new_values():
    def fit(weight):
        def loss(eta, y):
            return jnp.sum(weight * (eta - y) ** 2) / 2

        return jaxreg.glm(X, SEVERAL, 0.1 * weight[0], family=loss)

    first = fit(np.ones(3))
    with no_compilation():
        second = fit(np.full(3, 4.0))
    assert Objective(X, SEVERAL).violation(first.coef, first.intercept, 0.1) < 1e-7
    assert_allclose(second.coef, first.coef, atol=1e-7)
    assert_allclose(second.deviance, 4 * first.deviance)


@pytest.mark.slow
def test_penalties_may_come_in_any_order_and_include_zero():
    import statsmodels.api as sm

    path = assert_optimal(X, Y["binomial"], [0.01, 0.0, 0.5], **LOGISTIC)
    expected = sm.Logit(Y["binomial"], sm.add_constant(X)).fit(disp=False)
    assert_allclose([path.intercept[1], *path.coef[1]], expected.params, atol=1e-6)
    assert path.deviance[1] == pytest.approx(-2 * expected.llf)
    assert_array_equal(path.df, (path.coef != 0).sum(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("gap", [1e-2, 1e-4])
def test_collinear_columns_get_accurate_coefficients(gap):
    twins = np.c_[X[:, 0], X[:, 0] + gap * X[:, 1], X[:, 2:]]
    # With all five in the support, the penalty only shifts the score equations by a constant.
    path = assert_optimal(twins, Y["binomial"], [0.3, gap / 100, 0.0], **LOGISTIC)
    design = np.c_[np.ones(50), twins]
    for fit in (path[1], path[2]):
        coef = found = np.r_[fit.intercept, fit.coef]
        pull = fit.lam * np.r_[0, twins.std(axis=0) * np.sign(fit.coef)]
        for _ in range(5):
            mean = 1 / (1 + np.exp(-design @ coef))
            hessian = design.T * (mean * (1 - mean)) @ design / 50
            coef = coef - np.linalg.solve(hessian, (mean - Y["binomial"]) @ design / 50 + pull)
        assert_allclose(found, coef, atol=1e-6 * abs(coef).max())


def test_separable_classes_have_a_fit_at_every_positive_penalty_and_none_at_zero():
    y = X[:, 0] > X[:, 1]
    assert_optimal(X, y, [0.5, 1e-3, 1e-6], **LOGISTIC)
    with pytest.raises(np.linalg.LinAlgError, match=r"in 1 of 3 .*separates.*positive lam"):
        jaxreg.glm_path(X, y, [0.5, 1e-3, 0.0], **LOGISTIC)


@pytest.mark.slow
def test_so_has_a_dummy_that_occurs_in_one_class_or_with_zero_counts():
    for family, options in (("binomial", {}), ("poisson", {"offset": OFFSET})):
        dummy = (Y[family] == 0) & (np.arange(50) < 15)
        table, options = np.c_[X[:, :4], dummy], {**LOGISTIC, "family": family, **options}
        with pytest.raises(np.linalg.LinAlgError, match="in 1 of 3 fits"):
            jaxreg.glm_path(table, Y[family], [0.5, 1e-3, 0.0], **options)


@slow
def test_an_unpenalised_column_that_separates_is_blamed():
    with pytest.raises(np.linalg.LinAlgError, match="penalty weight 0, so no lam helps"):
        jaxreg.glm(X, X[:, 0] > 0, 0.1, family="binomial", penalty_weights=[0, 1, 1, 1, 1])


@pytest.mark.slow
def test_huge_counts():
    options = {"family": "poisson", "offset": OFFSET, "standardize": True}
    lams = np.array([0.5, 0.1, 0.01])
    small, huge = (assert_optimal(X, c * Y["poisson"], c * lams, **options) for c in (1, 1e8))
    assert_allclose(huge.coef, small.coef, atol=1e-6)


def test_too_few_steps_are_reported():
    with pytest.warns(jaxreg.ConvergenceWarning, match="could not be certified"):
        path = jaxreg.glm_path(X, Y["binomial"], [0.5, 0.1, 0.01], max_iter=1, **LOGISTIC)
    objective, top = (
        Objective(X, Y["binomial"], **LOGISTIC),
        jaxreg.glm_lams(X, Y["binomial"], **LOGISTIC),
    )
    fit = jax.device_get(path)[2]
    violation = objective.violation(fit.coef, fit.intercept, fit.lam) / np.asarray(top)[0]
    assert fit.info.error >= violation * (1 - 1e-9) > 1e-8


@slow
def test_the_gaussian_family_is_the_elastic_net(monkeypatch):
    options = {"weights": WEIGHTS, "penalty_weights": [0, 1, np.inf, 2, 1], "standardize": True}
    expected = jaxreg.elastic_net(X, Y["gaussian"], 0.2, 0.4, **options)
    monkeypatch.setattr("jaxreg._penalised.arguments.is_least_squares", lambda *_: False)
    fit = jaxreg.glm(X, Y["gaussian"], 0.2, l1_ratio=0.4, **options)
    assert fit.info.error != expected.info.error, "the two must come from different solvers"
    assert_allclose([fit.intercept, *fit.coef], [expected.intercept, *expected.coef], atol=1e-7)


@pytest.mark.parametrize("family", [*Y, huber])
def test_the_objective_is_the_documented_one(family):
    y = Y.get(family, Y["gaussian"])
    options = {"family": family, "l1_ratio": 0.7, "groups": GROUPS, "weights": WEIGHTS}
    options |= {"offset": OFFSET, "penalty_weights": EVERYTHING["penalty_weights"]}
    coef = np.random.default_rng(0).standard_normal((5, *y.shape[1:])) / 3
    expected = Objective(X, y, **options)(coef, 0.2, 0.3)
    assert objectives.glm(coef, 0.2, X, y, 0.3, **options) == pytest.approx(expected)


def test_the_objective_is_infinite_outside_the_bounds():
    assert objectives.glm(-np.ones(5), 0.0, X, Y["gaussian"], 0.1, lower=0.0) == np.inf


@pytest.mark.parametrize("n_free", [3, 12, 13])
def test_a_narrowed_design_is_right_whether_or_not_its_copy_holds_the_support(n_free):
    free = np.isin(np.arange(50), np.arange(n_free) * 3)
    found = _gram_times_support(free[:, None, None])
    assert_allclose(np.ravel(found)[free], (WIDE_X.T @ WIDE_X @ free)[free])


@jax.jit
def _gram_times_support(free):
    design = narrowed(as_dense(jax.numpy.asarray(WIDE_X)), free, 12)
    return design.transposed_times(design.times(free.astype(float)))
