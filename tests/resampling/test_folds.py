from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, StratifiedKFold, cross_val_predict

import jaxreg
from jaxreg import bootstrap, cross_predict, cross_validate, make_folds, select
from jaxreg._resampling.folds import as_folds
from tests.problems import no_compilation

KEY = jax.random.key(0)
rng = np.random.default_rng(0)
CLASSES = rng.permutation(np.repeat(["rare", "common", "usual"], [5, 31, 24]))
PATIENTS = rng.integers(100, 115, 60)
GIVEN = np.array([2, 0, 1, 1, 2, 0, 1, 2, 1, 1, 0])


@pytest.mark.parametrize("n", [11, 1700])
def test_random_folds_are_jaxs_permutation_of_contiguous_ones(n):
    expected = jax.random.permutation(KEY, make_folds(None, n, 4))
    assert_array_equal(make_folds(KEY, n, 4), expected)
    with no_compilation():
        make_folds(KEY, n + 1, 4)


def test_each_stratum_is_spread_evenly_whether_or_not_it_is_traced():
    folds = np.asarray(make_folds(KEY, 60, 5, strata=CLASSES))
    table = pd.crosstab(CLASSES, folds).to_numpy()
    assert np.ptp(table, axis=1).max() == 1
    assert_array_equal(table.sum(axis=0), 12)
    codes = np.unique(CLASSES, return_inverse=True)[1]
    assert_array_equal(jax.jit(lambda k, s: make_folds(k, 60, 5, strata=s))(KEY, codes), folds)
    assert (make_folds(jax.random.key(1), 60, 5, strata=CLASSES) != folds).any()


def test_without_a_key_the_folds_of_each_class_are_scikit_learns_runs_of_neighbours():
    codes = pd.factorize(CLASSES)[0]
    expected = np.zeros(60, int)
    for fold, (_, test) in enumerate(StratifiedKFold(4).split(codes, codes)):
        expected[test] = fold
    assert_array_equal(make_folds(None, 60, 4, strata=codes), expected)
    assert_array_equal(jax.jit(lambda s: make_folds(None, 60, 4, strata=s))(codes), expected)


def test_keyed_folds_are_those_of_the_last_release():
    options = {"strata": GIVEN % 2, "clusters": np.arange(11) // 2}
    assert_array_equal(make_folds(KEY, 11, 3, strata=GIVEN), [2, 0, 0, 2, 0, 1, 1, 1, 0, 1, 2])
    assert_array_equal(make_folds(KEY, 11, 3, **options), [0, 0, 1, 1, 1, 1, 0, 0, 2, 2, 2])


def test_a_measurement_given_as_strata_is_announced():
    measured = np.linspace(0, 1, 60)
    with pytest.warns(jaxreg.LabelWarning, match="60 of the 60 rows are alone"):
        assert np.ptp(np.asarray(bootstrap(KEY, jnp.mean, measured, 3, strata=measured))) == 0
    with pytest.warns(jaxreg.LabelWarning, match="qcut"):
        make_folds(KEY, 60, 3, strata=measured)


def test_small_input_that_would_need_tens_of_gigabytes_is_refused_at_once():
    rows = np.arange(100_000)
    for message, call in {
        "pool the strata": lambda: make_folds(KEY, 10**5, 5, strata=rows // 2, clusters=rows // 3),
        "return a summary": lambda: bootstrap(KEY, lambda drawn: drawn, rows, 10**5),
        "stacked results": lambda: cross_validate(None, lambda a, _: a, rows, 10**5, progress=True),
        "lower n_replicates": lambda: bootstrap(KEY, jnp.sum, rows, 10**10),
        "100000 classes": lambda: jaxreg.glm(rows[:, None], rows, 0.1, family="multinomial"),
        "working copies": lambda: jaxreg.ols(np.ones((3, 30_000)), np.ones(3)),
    }.items():
        with no_compilation(), pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("strata", [None, PATIENTS % 2], ids=["alone", "with strata"])
def test_a_cluster_stays_in_one_fold(strata):
    folds = np.asarray(make_folds(KEY, 60, 3, clusters=PATIENTS, strata=strata))
    assert_array_equal((pd.crosstab(PATIENTS, folds) > 0).sum(axis=1), 1)
    table = pd.crosstab(np.zeros(60) if strata is None else strata, folds).to_numpy()
    assert table.shape[1] == 3
    assert np.ptp(table, axis=1).max() <= np.bincount(PATIENTS).max()


@pytest.mark.parametrize("progress", [False, True])
def test_given_folds_of_unequal_sizes_keep_their_order(progress):
    rows, options = np.arange(11), {"folds": GIVEN, "progress": progress}
    sums = cross_validate(None, lambda train, test: [train.sum(), test.sum()], rows, 3, **options)
    expected = np.bincount(GIVEN, rows)
    assert_array_equal(sums, [55 - expected, expected])


def test_there_are_five_folds_unless_the_given_ones_say_otherwise():
    def sizes(*n_folds, **options):
        return cross_validate(None, lambda _, test: len(test), GIVEN, *n_folds, **options).tolist()

    assert sizes() == sizes(5) == [3, 2, 2, 2, 2]
    assert sizes(folds=GIVEN) == [3, 5, 3]
    with pytest.warns(UserWarning, match="3 folds, but n_folds is 5"):
        assert sizes(5, folds=GIVEN) == [3, 5, 3]
    held_out = cross_predict(None, lambda _, test: 0 * test + len(test), GIVEN, folds=GIVEN)
    assert_array_equal(held_out, np.bincount(GIVEN)[GIVEN])


def test_the_estimators_count_their_folds_alike():
    X, y = rng.standard_normal((11, 2)), rng.standard_normal(11)
    for call in (
        partial(jaxreg.lasso_cv, KEY, X, y),
        partial(jaxreg.glm_cv, KEY, X, y),
        partial(jaxreg.glasso_select, KEY, X, criterion="cv"),
    ):
        # Warnings are errors here, so the call stops before it compiles.
        with pytest.raises(UserWarning, match="3 folds, but n_folds is 5"):
            call(n_folds=5, folds=GIVEN)
    for folds, count in ((None, 5), (GIVEN, 3)):
        assert as_folds(KEY, 11, None, folds)[1] == count
    assert jax.jit(lambda folds: as_folds(KEY, 11, None, folds)[1])(GIVEN) == 5


def test_out_of_fold_predictions_equal_scikit_learns():
    x, y = rng.standard_normal((2, 11))

    def through_the_origin(train, test):
        return test[0] * (train[0] @ train[1]) / (train[0] @ train[0])

    def theirs(folds):
        model, cv = LinearRegression(fit_intercept=False), PredefinedSplit(np.asarray(folds))
        return cross_val_predict(model, x[:, None], y, cv=cv)

    assert_allclose(cross_predict(None, through_the_origin, (x, y), 3, folds=GIVEN), theirs(GIVEN))
    traced = jax.jit(lambda key: cross_predict(key, through_the_origin, (x, y), 3))(KEY)
    assert_allclose(traced, theirs(make_folds(KEY, 11, 3)))


def test_a_stratified_bootstrap_draws_uniformly_within_each_stratum():
    drawn = np.asarray(bootstrap(KEY, lambda rows: rows, np.arange(60), 1000, strata=CLASSES))
    assert (CLASSES[drawn] == CLASSES).all()
    assert_allclose(np.bincount(drawn.ravel()), 1000, rtol=0.12)


@pytest.mark.parametrize("unit", [1.0, 1e-200, 1e200])
def test_both_rules_agree_with_their_definitions(unit):
    errors = rng.uniform(1, 2, (40, 5, 8)) + np.linspace(0.5, 0, 8)
    errors[::2, 3], errors[::3, 1, 7] = np.nan, np.inf
    least, simplest = (np.asarray(select(errors * unit, rule=rule)) for rule in ("min", "1se"))
    for table, best, one_se in zip(errors, least, simplest, strict=True):
        table = table[~np.isnan(table).all(axis=1)]
        mean = table.mean(axis=0)
        assert best == mean.argmin()
        assert one_se == np.argmax(mean <= mean[best] + pd.Series(table[:, best]).sem())


def test_repeats_give_one_choice_by_their_mean_and_their_mean_standard_error():
    errors = np.random.default_rng(0).uniform(1, 2, (40, 3, 5, 8)) + np.linspace(0.5, 0, 8)
    errors[::2, 0, 3], errors[::5, 1], errors[::3, 2, 1, 7] = np.nan, np.nan, np.inf
    least, simplest = (select(errors, rule=rule, repeated=True) for rule in ("min", "1se"))
    for tables, best, one_se in zip(errors, least.tolist(), simplest.tolist(), strict=True):
        frames = [pd.DataFrame(table) for table in tables if not np.isnan(table).all()]
        mean = np.mean([frame.mean() for frame in frames], axis=0)
        assert best == mean.argmin()
        assert one_se == np.argmax(mean <= mean[best] + np.mean([f[best].sem() for f in frames]))


def test_bad_folds_are_named():
    rows = np.arange(11)
    for message, call in {
        "subtract 1": lambda: cross_validate(None, max, rows, 3, folds=GIVEN + 1),
        "3 folds, but n_folds is 4": lambda: cross_validate(None, max, rows, 4, folds=GIVEN),
        r"shape \(11,\)": lambda: cross_validate(None, max, rows, 3, folds=GIVEN[1:]),
        "concrete": lambda: jax.jit(lambda f: cross_validate(None, max, rows, 3, folds=f))(GIVEN),
        "each of the 3 test rows": lambda: cross_predict(None, lambda a, b: jnp.sum(b), rows, 3),
        "2 clusters cannot fill": lambda: make_folds(KEY, 11, 3, clusters=GIVEN > 0),
        "no label in row 1": lambda: make_folds(KEY, 3, 2, strata=["a", np.nan, "b"]),
        "no label in row 2": lambda: make_folds(KEY, 3, 2, clusters=pd.array(["a", "b", None])),
        "every model": lambda: select([[np.nan, 1], [1, np.inf]]),
        "n_repeats, n_folds, m": lambda: select(np.ones((5, 3)), repeated=True),
        "n_folds, m": lambda: select([1.0, 2.0]),
        "3 folds, but n_folds is 2": lambda: jaxreg.lasso_cv(
            None, rows[:, None], rows, folds=GIVEN, n_folds=2
        ),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()
