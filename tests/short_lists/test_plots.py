"""Pictures of short lists. The results are made up, so that nothing is compiled."""

import dataclasses

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxreg
from jaxreg import plot

GENES = [f"g{j}" for j in range(2000)]


@pytest.fixture
def ax():
    figure = Figure(figsize=(4, 3), dpi=40)
    yield figure.subplots()
    figure.draw_without_rendering()


def ok(*shape):
    return jaxreg.Info(**dict.fromkeys(["status", "n_iter", "error"], np.zeros(shape, np.int32)))


def fit_with(loadings, ratios=None):
    ratios = np.ones(loadings.shape[-1]) if ratios is None else ratios
    return jaxreg.PCAFit(
        loadings=loadings,
        variance=ratios,
        variance_ratio=ratios,
        mean=loadings[..., 0],
        info=ok(*loadings.shape[:-2]),
    )


def stable(fit, frequency):
    return jaxreg.Stability(fit=fit, frequency=frequency, n_failed=0, info=ok(50))


def ticks(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def short_lists():
    loadings = np.zeros((2000, 2))
    loadings[[7, 1234], 0], loadings[[3, 1999], 1] = [0.6, -0.8], [0.8, 0.6]
    return fit_with(loadings)


def test_of_many_variables_each_selected_one_is_named_and_has_its_interval(ax):
    fit = short_lists()
    made_up = dict.fromkeys(["stderr", "statistic", "p_value"], np.full((2000, 2), 0.1))
    test = jaxreg.TTest(estimate=fit.loadings / 2, **made_up, df_resid=np.int32(9))
    plot.loadings(fit, names=GENES, intervals=test, level=0.9, ax=ax)
    assert ticks(ax) == ["g1234", "g7", "g3", "g1999"]
    assert_array_equal(ax.lines[0].get_ydata(), [-0.8, 0.6])
    assert_array_equal(np.round(ax.lines[1].get_xdata()), [2, 3])
    # A band belongs to its own estimate, which is marked beside the stem and named in the legend.
    places, estimates = ax.collections[2].get_offsets().T
    assert_allclose(estimates, [-0.4, 0.3])
    assert (places > ax.lines[0].get_xdata()).all()
    assert ax.legend_.texts[-1].get_text() == "Estimate in the dense component, with 90% limits"
    bands = np.array(ax.collections[1].get_segments())[..., 1]
    assert_allclose(bands, np.transpose(stats.t.interval(0.9, 9, [-0.4, 0.3], 0.1)))
    with pytest.raises(ValueError, match=r"intervals must test loadings of shape \(5, 2\)"):
        plot.loadings(fit_with(fit.loadings[:5]), intervals=test, ax=ax)
    with pytest.raises(TypeError, match="a result of loading_test, not PCAFit"):
        plot.loadings(fit, intervals=fit, ax=ax)


def test_of_a_dense_component_the_largest_loadings_are_named(ax):
    loadings = np.random.default_rng(0).standard_normal((2000, 1))
    plot.loadings(fit_with(loadings), names=GENES, ax=ax)
    assert ticks(ax) == [GENES[tick] for tick in ax.get_xticks()]
    assert GENES[np.abs(loadings).argmax()] in ticks(ax)
    assert np.diff(ax.get_xticks()).min() >= 50


def test_a_long_name_keeps_both_ends_on_one_line_and_starts_no_formula(ax):
    plot.loadings(fit_with(np.ones((3, 1))), names=["a" + 99 * "-" + "z", 40 * "$", "b\nc"], ax=ax)
    assert ticks(ax) == [f"a{14 * '-'}…{14 * '-'}z", 15 * r"\$" + "…" + 15 * r"\$", "b c"]


def test_variance_is_drawn_in_order_of_the_counts_without_failed_fits(ax):
    loadings = np.stack([np.arange(9)[:, None] < [m, m] for m in (8, 2, 4)]).astype(float)
    ratios = np.array([[0.5, 0.3], [0.2, 0.1], [np.nan, np.nan]])
    total, _, second = plot.variance(fit_with(loadings, ratios), ax=ax).lines
    assert_allclose(total.get_data(), [[2, 8], [0.3, 0.8]])
    assert_allclose(second.get_ydata(), [0.1, 0.3])
    with pytest.raises(ValueError, match="a sweep of sparse PCA fits"):
        plot.variance(short_lists())


def test_stability_shows_the_selected_variables_and_their_frequent_rivals(ax):
    frequency = np.full((2000, 2), 0.02)
    frequency[[7, 1234, 55], 0], frequency[[3, 1999], 1] = [0.9, 0.1, 0.5], [0.7, 1]
    plot.stability(stable(short_lists(), frequency), names=GENES, ax=ax)
    assert ticks(ax) == ["g7", "g55", "g1234", "g1999", "g3"]
    marks = ax.collections[1]
    assert_array_equal(marks.get_offsets()[:, 1], [0.9, 0.5, 0.1])
    assert_array_equal((marks.get_facecolors() == 1).all(axis=1), [False, True, False])


def test_stability_names_a_graphs_edges(ax):
    precision = np.eye(3) + np.eye(3, k=1) + np.eye(3, k=-1)
    fit = jaxreg.PrecisionFit(precision=precision, cov=precision, n_edges=2, info=ok())
    frequency = np.array([[1, 0.3, 0], [0.3, 1, 0.8], [0, 0.8, 1]])
    plot.stability(stable(fit, frequency), names="abc", ax=ax)
    assert ticks(ax) == ["b – c", "a – b"]


def test_stability_of_a_path_is_drawn_against_the_penalty(ax):
    frequency = np.array([[0, 0.5, 0], [0.4, 1, 0]])
    lams = np.array([1.0, 0.1])
    fit = jaxreg.LassoFit(coef=frequency, intercept=lams, lam=lams, df=lams, info=ok(2))
    plot.stability(stable(fit, frequency), names="abc", ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["b", "a"]
    assert_array_equal(ax.lines[0].get_data(), [[0.1, 1], [1, 0.5]])


def test_stability_draws_an_empty_selection_and_refuses_what_it_cannot_draw(ax):
    empty = stable(fit_with(np.zeros((2000, 2))), np.zeros((2000, 2)))
    assert ticks(plot.stability(empty, ax=ax)) == []
    with pytest.raises(TypeError, match="one result of stability, not PCAFit"):
        plot.stability(empty.fit)
    with pytest.raises(ValueError, match="pick one from a batch"):
        plot.stability(jax.tree.map(lambda leaf: np.stack([leaf, leaf]), empty))
    with pytest.raises(ValueError, match="the fit failed"):
        plot.stability(dataclasses.replace(empty, frequency=np.nan * empty.frequency))
