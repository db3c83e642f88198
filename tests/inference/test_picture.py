"""`plot.estimates` draws the numbers of `to_frame`."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import plot
from tests.problems import BASE_X, BASE_Y


def drawn(result, **options):
    """The axes, the labels, and a row of estimate and limits for each interval."""
    ax = plot.estimates(result, ax=Figure().subplots(), **options)
    ax.figure.draw_without_rendering()
    bars, dots = ax.collections
    limits = [ends[:, 0] for ends in bars.get_segments() if len(ends)]
    rows = np.c_[np.ma.compress_rows(np.ma.masked_invalid(dots.get_offsets()))[:, 0], limits]
    return ax, [label.get_text() for label in ax.get_yticklabels()], rows


def test_slopes_are_drawn_by_name_and_filled_where_they_differ_from_zero():
    fit = jaxreg.ols(BASE_X, BASE_Y)
    frame = fit.to_frame(level=0.9)[1:]
    ax, labels, rows = drawn(fit, names=["a", "b", r"$\bad$", "d", "e"], level=0.9)
    assert labels == ["a", "b", r"\$\bad\$", "d", "e"]
    assert_allclose(rows, frame[["estimate", "lower", "upper"]])
    assert_array_equal(ax.collections[1].get_facecolors()[:, 0] < 1, frame.p < 0.1)
    ax, _, ratios = drawn(fit, level=0.9, exponentiate=True)
    assert_allclose(ratios, np.exp(rows))
    assert (ax.get_xscale(), ax.lines[0].get_xdata()[0]) == ("log", 1)


def test_of_many_tests_the_strongest_are_drawn_and_the_axis_says_so():
    tests = jaxreg.edge_test(BASE_X.cumsum(axis=1))
    ax, labels, rows = drawn(tests, top=4)
    assert labels == ["x0 – x1", "x1 – x2", "x2 – x3", "x3 – x4"]
    assert_allclose(rows[:, 0], np.diag(tests.estimate, 1))
    assert ax.get_ylabel() == "The 4 largest statistics of 10"


def test_an_estimate_with_no_test_has_no_dot():
    with pytest.warns(jaxreg.RankWarning):
        fit = jaxreg.ols(BASE_X[:, [0, 1, 2, 3, 3]], BASE_Y)
    _, labels, rows = drawn(fit)
    assert (labels[2:], len(rows)) == (["x2", "x3 (no test)", "x4 (no test)"], 3)
    with pytest.raises(TypeError, match="RidgeFit has none"):
        plot.estimates(jaxreg.ridge(BASE_X, BASE_Y, 1.0))
