import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import SparsePCA

import jaxreg
from jaxreg import Status
from jaxreg._short_lists.support_search import VERY_WIDE
from jaxreg._short_lists.truncation import keep_largest
from tests import reference
from tests.problems import no_compilation
from tests.short_lists.tables import (
    TRUTH,
    N,
    P,
    adjusted_variance,
    correlated,
    span_variance,
    spiked,
)

X = correlated(0)


def exhaustive_search(cov, m):
    subsets = np.array(list(itertools.combinations(range(len(cov)), m)))
    return np.linalg.eigvalsh(cov[subsets[:, :, None], subsets[:, None, :]]).max()


def test_one_component_equals_exhaustive_search_and_a_new_count_compiles_nothing():
    assert_allclose(
        jaxreg.cardinality_pca(X, 1, 99).variance, np.linalg.eigvalsh(np.cov(X.T, ddof=0))[-1]
    )
    for m in range(1, P + 1):
        with no_compilation():
            fit = jaxreg.cardinality_pca(X, 1, m)
        assert np.count_nonzero(fit.loadings) == fit.n_nonzero.item() == m
        assert_allclose(fit.variance, exhaustive_search(np.cov(X.T, ddof=0), m), rtol=1e-10)


@pytest.mark.shared
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-10), (np.float32, 1e-5)])
def test_one_vmap_equals_exhaustive_search_on_pitprops(dtype, rtol):
    cov, counts = reference.table("pitprops.csv").to_numpy(), np.arange(1, 14)
    moments = jaxreg.Moments(cov=cov.astype(dtype), n=180)
    curve = jax.vmap(lambda m: jaxreg.cardinality_pca(moments, 1, m))(counts)
    assert curve.variance.dtype == dtype
    assert_allclose(curve.variance[:, 0], [exhaustive_search(cov, m) for m in counts], rtol=rtol)


@pytest.mark.shared
def test_pitprops_gets_more_variance_than_zous_fit_with_the_same_counts():
    moments = jaxreg.Moments(cov=reference.table("pitprops.csv").to_numpy(), n=180)
    fit = jaxreg.cardinality_pca(moments, 6, [7, 4, 4, 1, 1, 1])
    assert fit.variance_ratio.sum() > 0.758  # Zou, Hastie and Tibshirani (2006), table 3.


@pytest.mark.parametrize(
    ("measure", "total"),
    [
        ("adjusted", lambda V: adjusted_variance(X, V).sum()),
        pytest.param("span", lambda V: span_variance(X, V), marks=pytest.mark.slow),
    ],
)
def test_the_measure_is_stationary_on_the_chosen_variables(measure, total):
    fit = jaxreg.cardinality_pca(X, 2, [5, 3], measure=measure)
    V = np.asarray(fit.loadings)
    assert_array_equal(np.count_nonzero(V, axis=0), [5, 3])
    assert_allclose(np.linalg.norm(V, axis=0), 1)
    assert_allclose(fit.variance, adjusted_variance(X, V))
    for entry in np.flatnonzero(V):
        step = 1e-5 * np.eye(V.size)[entry].reshape(V.shape)
        up, down = (total(W / np.linalg.norm(W, axis=0)) for W in (V + step, V - step))
        assert abs(up - down) / 2e-5 < 1e-7 * total(V)


def test_it_explains_more_than_scikit_learn_with_the_same_counts():
    theirs = SparsePCA(2, alpha=10, method="cd", random_state=0).fit(X).components_.T
    counts = np.count_nonzero(theirs, axis=0)
    assert 1 < counts.min() <= counts.max() < P
    best = max(adjusted_variance(X, V).sum() for V in (theirs, theirs[:, ::-1]))
    assert jaxreg.cardinality_pca(X, 2, counts).variance.sum() > best


def test_planted_components_are_found_in_any_unit():
    for unit in (1, 1e-100, 1e100):
        fit = jaxreg.cardinality_pca(unit * spiked(0), 2, [4, 4])
        assert_array_equal(fit.loadings != 0, TRUTH != 0)


def test_a_component_is_empty_if_its_count_is_zero_or_nothing_is_left():
    rank_one = np.outer(X[:, 0], np.arange(P))
    for table, counts in ((X, [3, 0]), (rank_one, [P, P])):
        with pytest.warns(jaxreg.EmptyComponentWarning, match="n_nonzero is 0 or the earlier"):
            fit = jaxreg.cardinality_pca(table, 2, counts)
        assert (fit.n_nonzero[1], fit.variance[1]) == (0, 0)
    # The constant first column adds nothing, and so is not counted.
    assert fit.n_nonzero[0] == P - 1


def test_too_few_steps_are_reported():
    with pytest.warns(jaxreg.ConvergenceWarning, match="raise max_iter"):
        fit = jaxreg.cardinality_pca(X, 2, [5, 3], max_iter=1)
    assert int(fit.info.status) == Status.NOT_CONVERGED


def test_bad_arguments_and_derivatives_are_refused():
    with no_compilation():
        for count, error, cause in (
            (-1, ValueError, "n_nonzero must be"),
            (2.5, (TypeError, ValueError), "n_nonzero must be"),
            ([1, 2, 3], ValueError, "n_nonzero must have shape"),
        ):
            with pytest.raises(error, match=cause):
                jaxreg.cardinality_pca(X, 2, count)
        with pytest.raises(ValueError, match="measure must be one of"):
            jaxreg.cardinality_pca(X, 2, 3, measure="total")
    with pytest.raises(NotImplementedError, match="no derivative"):
        jax.eval_shape(jax.grad(lambda X: jaxreg.cardinality_pca(X, 1, 3).variance[0]), X)


def test_truncation_equals_a_stable_sort_even_with_ties():
    vectors = np.random.default_rng(0).integers(-4, 5, (P + 1, P)).astype(float)
    counts = np.arange(P + 1, dtype=np.int32)
    ranks = np.argsort(np.argsort(-np.abs(vectors), kind="stable"))
    kept = jax.jit(keep_largest)(vectors, counts, np.zeros(vectors.shape, bool))
    assert_array_equal(kept != 0, (ranks < counts[:, None]) & (vectors != 0))


@pytest.mark.slow
def test_moments_and_standardising_give_what_the_rows_do():
    expected = jaxreg.cardinality_pca(X / X.std(axis=0), 2, [5, 3])
    scaled = X * np.geomspace(1e-6, 1e6, P)
    for data in (scaled, jaxreg.moments(scaled)):
        fit = jaxreg.cardinality_pca(data, 2, [5, 3], standardize=True)
        assert_allclose(fit.loadings, expected.loadings, atol=1e-6)
        assert_allclose(fit.transform(scaled), expected.transform(X / X.std(axis=0)), atol=1e-5)


@pytest.mark.slow
def test_a_very_wide_table_needs_no_square_array_and_ends_at_a_fixed_point():
    wide = np.random.default_rng(0).standard_normal((N, VERY_WIDE))
    wide[:, -P:] = spiked(0, spikes=(90, 40))

    def fit(rows, m):
        return jaxreg.cardinality_pca(rows, 2, m)

    program = jax.jit(fit).lower(wide, 4).compile()
    assert program.memory_analysis().temp_size_in_bytes < 10 * wide.nbytes
    assert_array_equal(program(wide, 4).loadings[-P:] != 0, TRUTH != 0)
    # The second count is more than a working set holds.
    for m in (50, 3000):
        found = program(wide, m)
        assert int(found.info.status) == Status.OK
        assert_array_equal(found.n_nonzero, [m, m])
        assert_allclose(found.variance, adjusted_variance(wide, np.asarray(found.loadings)))
