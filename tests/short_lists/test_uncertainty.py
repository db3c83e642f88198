"""`cap_rows`, `component_test`, `loading_test` and `discoveries`."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxreg
from jaxreg import Status
from jaxreg._short_lists.parallel_analysis import _coin_tosses, _permute_columns, _random_words
from tests.contract.test_accelerators import assert_fit_for_accelerators
from tests.problems import assert_derivative_matches_differences, no_compilation
from tests.short_lists.tables import KEY, NAMES, TRUTH, N, P, spiked

X = spiked(0)
HEAVY = X * np.sqrt(3 / np.random.default_rng(1).chisquare(3, (N, 1)))
WITH_NAN = np.where(np.arange(P) == 2, np.nan, X)


def test_capped_rows_are_the_originals_shortened_toward_their_own_mean():
    for table, cap in ((HEAVY, 1.25), (HEAVY[:37] + 1e6, 1.0)):
        capped = np.asarray(jaxreg.cap_rows(table, cap=cap))
        offsets = table - capped.mean(axis=0)
        distances = np.linalg.norm(offsets, axis=1, keepdims=True)
        weights = np.minimum(1, cap * np.median(distances) / distances)
        assert_allclose(capped - capped.mean(axis=0), weights * offsets, atol=1e-6)
        within = (distances < 0.999 * cap * np.median(distances))[:, 0]
        assert_array_equal(capped[within], table[within])


def test_a_capped_outlier_is_the_same_however_far_out_it_was():
    near, far = (jaxreg.cap_rows(np.vstack([X[:-1], size * X[-1]])) for size in (1e12, 1e200))
    assert_allclose(far, near, atol=1e-9)


def test_nothing_is_capped_without_a_limit_or_a_typical_distance():
    assert_array_equal(jaxreg.cap_rows(HEAVY, cap=np.inf), HEAVY)
    mostly_equal = np.where(np.arange(N)[:, None] < 30, 1.0, X)
    assert_array_equal(jaxreg.cap_rows(mostly_equal), mostly_equal)


def first_fraction(table):
    capped = np.asarray(jaxreg.cap_rows(table, cap=1.0))
    squares = np.linalg.svdvals(capped - capped.mean(axis=0)) ** 2
    return squares[0] / squares.sum()


def words_for(table, n_draws):
    draw = jax.vmap(lambda i: _random_words(jax.random.fold_in(KEY, i), *table.shape))
    return jax.jit(draw)(np.arange(n_draws))


def permuted(table, n_draws):
    permute = jax.jit(jax.vmap(_permute_columns, (0, None, None)))
    return np.asarray(permute(words_for(table, n_draws), table, np.int32(len(table))))


def test_each_column_is_permuted_uniformly_and_apart_from_the_other():
    draws = permuted(np.tile(np.arange(3.0)[:, None], 2), 3600)
    assert (np.sort(draws, axis=1) == np.arange(3)[:, None]).all()
    counts = np.unique(draws, axis=0, return_counts=True)[1]
    assert len(counts) == 6 * 6
    assert stats.chisquare(counts).pvalue > 0.01


def p_values_by_definition(table, k, n_flips):
    """With eigenvalues, on the library's own coin tosses and permutations."""
    Z = np.asarray(jaxreg.cap_rows(table, cap=1.0))
    U, s, Vt = np.linalg.svd(Z := Z - Z.mean(axis=0), full_matrices=False)
    flips = np.asarray(jax.jit(jax.vmap(_coin_tosses))(words_for(Z, n_flips)))
    assert abs(flips.mean() - 0.5) < 0.01
    p_values = []
    for j in range(k):
        F = np.where(flips, -1, 1) * (Z - U[:, :j] * s[:j] @ Vt[:j])
        F = (np.eye(len(Z)) - 1 / len(Z) - U[:, :j] @ U[:, :j].T) @ (F - F @ Vt[:j].T @ Vt[:j])
        squares = np.linalg.svdvals(F) ** 2
        as_large = squares[:, 0] / squares.sum(axis=1) >= s[j] ** 2 / (s[j:] ** 2).sum()
        p_values.append((1 + as_large.sum()) / (n_flips + 1))
    fractions = np.array([first_fraction(copy) for copy in permuted(table, n_flips)])
    as_large = fractions >= first_fraction(table)
    p_values[0] = max(p_values[0], (1 + as_large.sum()) / (n_flips + 1))
    return np.maximum.accumulate(p_values)


def test_p_values_follow_the_definition_and_count_the_planted_components():
    for spikes, count in (((30, 12), 2), ((30, 0), 1), ((0, 0), 0)):
        table = spiked(0, spikes)
        test = jaxreg.component_test(KEY, table, 3)
        assert_array_equal(test.p_value, p_values_by_definition(table, 3, 99))
        assert int(test.n_components()) == count


def test_a_level_that_no_p_value_can_reach_is_refused():
    test = jaxreg.component_test(KEY, spiked(0, (30, 12)), 3)
    assert int(test.n_components(0.01)) == 2
    with pytest.raises(ValueError, match="99 sign flips give no p-value below 1/100"):
        test.n_components(0.005)


@pytest.mark.slow
def test_heavy_tailed_noise_of_unequal_variances_is_seldom_taken_for_a_component():
    rng, counts = np.random.default_rng(0), []
    for seed in range(60):
        noise = rng.standard_normal((N, P)) / rng.chisquare(5, (N, 1)) ** 0.5 * np.arange(1, P + 1)
        counts.append(int(jaxreg.component_test(jax.random.key(seed), noise, 3).n_components()))
    assert stats.binomtest(np.count_nonzero(counts), 60, 0.05, "greater").pvalue > 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw",
    [lambda rng, shape: rng.random(shape) < 0.1, lambda rng, shape: rng.lognormal(size=shape)],
    ids=["rare ones", "lognormal"],
)
def test_independent_skewed_columns_are_seldom_taken_for_a_component(draw, float32):
    rng = np.random.default_rng(0)
    tests = [jaxreg.component_test(jax.random.key(i), draw(rng, (1000, 8)), 1) for i in range(30)]
    n_found = sum(int(test.n_components()) for test in tests)
    assert stats.binomtest(n_found, 30, 0.05, "greater").pvalue > 0.01


def test_there_is_no_component_beyond_the_rank():
    rank_one = np.outer(X[:, 0], np.arange(P)) + 7
    assert_array_equal(jaxreg.component_test(KEY, rank_one, 3).p_value, [0.01, 1, 1])
    assert_array_equal(jaxreg.component_test(KEY, np.full((N, P), 0.1), 3).p_value, 1)


@pytest.mark.slow
def test_p_values_depend_on_neither_the_plan_nor_units_that_are_standardised(capsys):
    table = spiked(3, (2, 1))
    expected = jaxreg.component_test(KEY, table / table.std(axis=0), 3).p_value
    plan = {"batch_size": 7, "devices": jax.devices()[:1], "progress": True}
    found = jaxreg.component_test(KEY, table * np.geomspace(1, 1e9, P), 3, standardize=True, **plan)
    assert_array_equal(found.p_value, expected)
    assert "99/99" in capsys.readouterr().err


def test_discoveries_are_scipys_along_either_axis():
    p_values = np.random.default_rng(0).random((P, P)) ** 3
    for axis in (-2, 1):
        expected = stats.false_discovery_control(p_values, axis=axis) <= 0.2
        assert_array_equal(jaxreg.discoveries(p_values, 0.2, axis=axis), expected)


def test_a_p_value_on_the_line_is_selected_and_nan_counts_but_is_not():
    assert jaxreg.discoveries([0.1, 0.1, 0.1], 0.1, axis=0).all()
    assert_array_equal(jaxreg.discoveries([0.03, np.nan, 0.08], 0.1, axis=0), [True, False, False])


def test_a_variable_outside_the_fit_gets_the_t_test_of_its_regression_on_the_scores():
    fit = jaxreg.cardinality_pca(X, 2, [4, 4])
    test, scores = jaxreg.loading_test(fit, X), np.asarray(fit.transform(X))
    design = np.column_stack([scores, np.ones(N)])
    slopes, squares = np.linalg.lstsq(design, X[:, 8:])[:2]
    stderr = np.sqrt(np.outer(squares / (N - 3), np.diag(np.linalg.inv(design.T @ design))))
    statistic = (slopes.T / stderr)[:, :2]
    assert_allclose(test.statistic[8:], statistic)
    assert_allclose(test.p_value[8:], 2 * stats.t.sf(np.abs(statistic), N - 3))


def test_intervals_cover_the_true_loadings_about_as_often_as_they_say():
    covered = []
    for seed in range(100):
        fit = jaxreg.align(jaxreg.cardinality_pca(spiked(seed), 2, [4, 4]), TRUTH)
        lower, upper = np.moveaxis(jaxreg.loading_test(fit, spiked(seed)).interval(0.9), -1, 0)
        covered.append((lower <= TRUTH) & (upper >= TRUTH))
    rates = np.mean(covered, axis=0)
    assert 0.85 < rates[TRUTH != 0].mean() < 0.95
    assert 0.85 < rates[8:].mean() < 0.95


def test_an_empty_component_has_no_tests_and_a_constant_variable_is_no_discovery():
    table = np.where(np.arange(P) == P - 1, 0.1, X)
    with pytest.warns(jaxreg.EmptyComponentWarning):
        test = jaxreg.loading_test(jaxreg.cardinality_pca(table, 2, [4, 0]), table)
    assert_array_equal(test.estimate[:, 1], 0)
    assert np.isnan(test.p_value[:, 1]).all()
    assert test.p_value[-1, 0] == 1


def test_loadings_are_tested_on_the_scale_of_the_fit_and_its_names_are_compared():
    frame = pd.DataFrame(X, columns=NAMES)
    fit, units = jaxreg.cardinality_pca(frame, 2, [4, 4]), np.arange(1.0, P + 1)
    expected = jaxreg.loading_test(fit, frame)
    rescaled = jaxreg.loading_test(dataclasses.replace(fit, scale=units), X * units)
    assert_allclose(rescaled.stderr, expected.stderr)
    with pytest.warns(jaxreg.LabelWarning, match="column 0 is 'v0' in the fit but 'v11' in X"):
        jaxreg.loading_test(fit, frame[NAMES[::-1]])


def everything(table):
    fit = jaxreg.cardinality_pca(table, 2, [4, 4])
    count = jaxreg.component_test(KEY, table, 3)
    return jaxreg.cap_rows(table), count, jaxreg.loading_test(fit, table)


def test_a_new_number_of_rows_compiles_nothing():
    everything(X)
    with no_compilation():
        everything(X[:37])


@pytest.mark.slow
def test_lanes_equal_plain_calls_and_a_bad_lane_spoils_no_other():
    capped, count, test = lanes = jax.jit(jax.vmap(everything))(np.stack([X[:37], WITH_NAN[:37]]))
    for lane, plain in zip(*map(jax.tree.leaves, (lanes, everything(X[:37]))), strict=True):
        assert_allclose(lane[0], plain, rtol=1e-6)
    assert all(np.isnan(x[1]).all() for x in (capped, count.p_value, test.estimate, test.p_value))
    assert int(count.info.status[1]) == Status.INVALID_INPUT


@pytest.mark.slow
def test_the_programs_suit_accelerators(float32):
    def with_the_rest(table):
        stable = jaxreg.stability(KEY, lambda rows: jaxreg.pca(rows, 2), table)
        *others, test = everything(table)
        return others, stable, jaxreg.discoveries(test.p_value, axis=-2)

    assert_fit_for_accelerators(with_the_rest, X)


@pytest.mark.slow
def test_capping_has_the_right_derivative():
    assert_derivative_matches_differences(lambda X, cap: jaxreg.cap_rows(X, cap=cap), HEAVY, 1.25)


def test_bad_input_is_refused_before_anything_is_compiled():
    fit, moments = jaxreg.cardinality_pca(X, 2, [4, 4]), jaxreg.Moments(cov=np.eye(P), n=N)
    on_tables = (
        jaxreg.cap_rows,
        lambda table: jaxreg.component_test(KEY, table, 2),
        lambda table: jaxreg.loading_test(fit, table),
    )
    refusals = {
        "cap must be positive": lambda: jaxreg.cap_rows(X, cap=0),
        "max_components must be": lambda: jaxreg.component_test(KEY, X, P + 1),
        "n_flips must be": lambda: jaxreg.component_test(KEY, X, 1, n_flips=0),
        "X must have shape": lambda: jaxreg.loading_test(fit, X[:, 1:]),
        "at least 4 rows": lambda: jaxreg.loading_test(fit, X[:3]),
        "p_value must be between 0 and 1": lambda: jaxreg.discoveries([0.1, 2.0], axis=0),
        "rate must be between 0 and 1": lambda: jaxreg.discoveries([0.1], 10, axis=0),
        "axis must be": lambda: jaxreg.discoveries([0.1], axis=-2),
    }
    with no_compilation():
        for function in on_tables:
            with pytest.raises(ValueError, match=r"X\[0, 2\] is nan"):
                function(WITH_NAN[:9])
            with pytest.raises(TypeError, match="not their Moments"):
                function(moments)
        for message, call in refusals.items():
            with pytest.raises(ValueError, match=message):
                call()


def test_the_frame_of_loading_test_has_a_row_for_each_variable_and_component():
    frame = pd.DataFrame(X, columns=NAMES)
    tests = jaxreg.loading_test(jaxreg.pca(frame, 2), frame)
    table = tests.to_frame(level=0.9)
    assert (table.index.names, len(table)) == (["variable", "component"], 2 * P)
    fields = (tests.estimate, tests.stderr, tests.statistic, tests.p_value)
    expected = np.dstack([*fields, tests.interval(0.9)])
    assert_array_equal(table.loc[(NAMES[3], "PC2")], expected[3, 1])
