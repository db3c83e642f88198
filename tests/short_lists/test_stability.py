import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import Lasso

import jaxreg
from jaxreg import Info, Status
from tests.problems import no_compilation
from tests.short_lists.tables import KEY, NAMES, TRUTH, N, P, spiked

X = spiked(0)
Y = X[:, 0] + np.random.default_rng(1).standard_normal(N)
OK = Info(status=np.int32(0), n_iter=np.int32(0), error=np.float64(0))


def halves(n_pairs, n=N):
    orders = [jax.random.permutation(jax.random.fold_in(KEY, i), n) for i in range(n_pairs)]
    return np.sort(np.asarray(orders)[:, : n - n % 2].reshape(2 * n_pairs, -1))


def toy_fit(coef, status=0):
    """A fit that costs nothing to compile."""
    status = jnp.asarray(status, jnp.int32)
    info = Info(status=status, n_iter=status, error=jnp.zeros(status.shape))
    return jaxreg.LinearFit(coef=coef, intercept=info.error, info=info)


def components(loadings):
    k = loadings.shape[-1]
    ranks = np.broadcast_to(np.arange(k), (*loadings.shape[:-2], k))
    return jaxreg.SparsePCAFit(
        **dict.fromkeys(["loadings", "A", "B"], loadings),
        **dict.fromkeys(["variance", "variance_ratio", "lam", "score"], 1.0 * ranks),
        n_nonzero=ranks,
        mean=loadings[..., 0],
        info=OK,
    )


def test_align_undoes_any_order_and_signs_in_every_field_of_a_batch():
    reference = np.linalg.qr(X[:3].T).Q * (np.arange(P) > 0)[:, None]
    orders, signs = np.array([[2, 0, 1], [0, 2, 1], [0, 1, 2]]), np.array([-1, 1, -1])
    shuffled = components(np.stack([reference[:, order] * signs + 0 for order in orders]))
    aligned = jaxreg.align(shuffled, components(reference))
    for name in ("loadings", "A", "B"):
        assert_array_equal(getattr(aligned, name), [reference] * 3)
    for name in ("variance", "variance_ratio", "lam", "score", "n_nonzero"):
        assert_array_equal(getattr(aligned, name), np.argsort(orders))
    assert_array_equal(aligned.mean, shuffled.mean)
    assert not np.signbit(np.asarray(aligned.loadings)[:, 0]).any()


def test_align_takes_the_closest_pair_first_and_leaves_the_rest_to_an_empty_component():
    loadings = np.array([[0.6, 0.0], [-0.8, 0.0], [0, 0]])
    aligned = jaxreg.align(components(loadings), np.eye(3, 2) * [5, 1])
    assert_array_equal(aligned.loadings, -loadings[:, ::-1])
    with pytest.raises(ValueError, match=r"reference must have shape \(3, 2\), not \(3, 3\)"):
        jaxreg.align(aligned, np.eye(3))
    with pytest.raises(ValueError, match="reference must be finite"):
        jaxreg.align(aligned, np.nan * loadings)
    with pytest.raises(TypeError, match="PCA or sparse PCA, not ndarray"):
        jaxreg.align(loadings, aligned)


def test_each_pair_is_two_disjoint_halves_and_failed_refits_are_left_out(capsys):
    def fn(rows):
        # A refit selects the rows that it was given, and fails if the first two are among them.
        assert len(rows) in (9, 4)
        given = rows.sum(axis=0)
        fails = (len(rows) == 4) & (given[0] * given[1] > 0)
        return toy_fit(jnp.where(fails, jnp.nan, given), jnp.where(fails, 4, 0))

    chosen = np.eye(9)[halves(10, 9)].sum(axis=1)
    failed = chosen[:, :2].all(axis=1)
    assert failed.any()
    message = rf"stability: {failed.sum()} of 20 refits failed \(\d+ NO_SOLUTION\)"
    for options in ({}, {"batch_size": 3, "devices": jax.devices()[:1], "progress": True}):
        with pytest.warns(jaxreg.FailedFitWarning, match=message):
            found = jaxreg.stability(KEY, fn, np.eye(9), n_pairs=10, **options)
        assert_array_equal(found.frequency, chosen[~failed].mean(axis=0))
        assert_array_equal(found.info.status, np.where(failed, Status.NO_SOLUTION, 0))
        assert int(found.n_failed) == failed.sum()
    assert "20/20" in capsys.readouterr().err
    with pytest.raises(TypeError, match="not a batch"):
        found[0]


def test_under_vmap_a_bad_table_spoils_only_its_own_frequencies():
    def fn(rows):
        return toy_fit(rows.sum(axis=0), jnp.where(jnp.isnan(rows).any(), 2, 0))

    tables = np.stack([np.eye(4), np.diag([np.nan, 1, 1, 1])])
    found = jax.jit(jax.vmap(lambda rows: jaxreg.stability(KEY, fn, rows, n_pairs=3)))(tables)
    assert_array_equal(found.frequency, [[0.5] * 4, [np.nan] * 4])
    assert_array_equal(found.n_failed, [0, 6])
    with pytest.raises(ValueError, match="in 6 of 12 fits"):
        jaxreg.check(found)
    with pytest.raises(NotImplementedError, match="no derivative"):
        jax.eval_shape(jax.grad(lambda x: jaxreg.stability(KEY, fn, x).frequency[0]), tables[0])


def test_a_new_number_in_the_function_compiles_nothing():
    def frequency(least):
        def fn(rows):
            return toy_fit(jnp.maximum(rows.sum(axis=0) - least, 0))

        return jaxreg.stability(KEY, fn, np.diag([1.0, 2, 3, 4]), n_pairs=3).frequency

    assert_array_equal(frequency(1.5), [0, 0.5, 0.5, 0.5])
    with no_compilation():
        found = frequency(2.5)
    assert_array_equal(found, [0, 0, 0.5, 0.5])


def test_components_are_matched_before_they_are_counted():
    def fn(rows):
        swapped = (len(rows) < N) & (rows[0, 0] > 0)
        return components(jnp.where(swapped, -TRUTH[:, ::-1], TRUTH))

    found = jaxreg.stability(KEY, fn, pd.DataFrame(X, columns=NAMES))
    assert_array_equal(found.frequency, TRUTH != 0)
    assert found.to_frame().PC2["v4"] == 1
    assert found.fit.names == tuple(NAMES)


@pytest.mark.slow
def test_a_lasso_path_is_counted_as_scikit_learn_would_at_each_penalty():
    lams = [1.0, 0.1]
    data = pd.DataFrame(X, columns=NAMES), pd.Series(Y)
    found = jaxreg.stability(KEY, lambda data: jaxreg.lasso_path(*data, lams), data, n_pairs=5)
    peers = [Lasso(lam, tol=1e-12, max_iter=10**5) for lam in lams]
    kept = [[peer.fit(X[rows], Y[rows]).coef_ != 0 for peer in peers] for rows in halves(5)]
    assert_array_equal(found.frequency, np.mean(kept, axis=0))
    assert list(found.to_frame().columns) == lams
    assert list(found[1].to_frame().frequency.index) == NAMES


@pytest.mark.slow
def test_a_graphs_edges_are_counted_as_scikit_learn_would():
    def fn(rows):
        return jaxreg.glasso(jaxreg.moments(rows).corr, 0.3, penalize_diagonal=False)

    found = jaxreg.stability(KEY, fn, pd.DataFrame(X, columns=NAMES), n_pairs=3)
    tight = {"tol": 1e-10, "enet_tol": 1e-12, "max_iter": 1000}
    kept = [graphical_lasso(np.corrcoef(X[rows].T), 0.3, **tight)[1] != 0 for rows in halves(3)]
    assert_allclose(found.frequency, np.mean(kept, axis=0))
    assert found.to_frame().loc["v0", "v1"] == 1


def test_a_selection_is_counted_by_the_fit_that_it_chose():
    def fn(rows):
        fit = toy_fit(rows.sum(axis=0))
        unfinished = dataclasses.replace(fit.info, status=jnp.int32(len(rows) == 2))
        grid = dict.fromkeys(["lams", "fold_mse", "lam_min", "lam_1se"], fit.coef)
        return jaxreg.LassoCV(fit=fit, **grid, info=unfinished)

    with pytest.warns(jaxreg.ConvergenceWarning, match="6 of 6 refits are NOT_CONVERGED"):
        found = jaxreg.stability(KEY, fn, np.eye(4), n_pairs=3)
    assert_array_equal(found.frequency, [0.5] * 4)


def test_what_cannot_be_halved_or_counted_is_refused():
    with pytest.raises(TypeError, match="not their Moments"):
        jaxreg.stability(KEY, toy_fit, jaxreg.Moments(cov=np.eye(4), n=9))
    with pytest.raises(ValueError, match="at least 2 rows"):
        jaxreg.stability(KEY, toy_fit, X[:1])
    with pytest.raises(TypeError, match="loadings, coef or precision, not ndarray"):
        jaxreg.stability(KEY, lambda rows: rows, X)
    with pytest.raises(ValueError, match="n_pairs must be at least 1"):
        jaxreg.stability(KEY, toy_fit, X, n_pairs=0)


def test_the_bound_on_false_selections_is_meinshausen_and_buhlmanns():
    def bound(fit, frequency, leading=()):
        n_failed = np.zeros(leading, np.int32)
        stable = jaxreg.Stability(fit=fit, frequency=frequency, n_failed=n_failed, info=OK)
        return stable.false_selections(0.75)

    frequency = np.array([1, 0.5, 0.25, 0.25, 0, 0, 0, 0])  # q = 2 of p = 8, so the bound is 1.
    both, fit = np.stack([frequency, frequency / 2]), toy_fit(frequency)
    assert_allclose(bound(fit, frequency), 1)
    assert_allclose(bound(fit, both, leading=(2,)), [1, 1 / 4])
    assert_allclose(bound(components(both.T), both.T), [1, 1 / 4])
    assert_allclose(bound(fit, np.stack([frequency] * 3, axis=1)), 1)
    graph = jaxreg.glasso(np.eye(5), 0.1)
    assert_allclose(bound(graph, np.where(np.eye(5), 1, 0.2)), 2**2 / (0.5 * 10))

    stable = jaxreg.Stability(fit=fit, frequency=frequency, n_failed=np.int32(0), info=OK)
    with pytest.raises(ValueError, match=r"threshold must be above 0\.5"):
        stable.false_selections(0.5)
    assert_allclose(jax.vmap(stable.false_selections)(np.array([0.5, 1])), [np.nan, 0.5])
