"""What the pictures of a graph and of its criterion show."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import plot
from tests import reference

INFO = jaxreg.Info(status=np.int32(0), n_iter=np.int32(0), error=np.float64(0))
PRECISION = np.array([[2, 0, -1, 0], [0, 2, 0.5, 0], [-1, 0.5, 2, 0], [0, 0, 0, 1]])
FIT = jaxreg.PrecisionFit(precision=PRECISION, cov=np.linalg.inv(PRECISION), n_edges=2, info=INFO)
CHOSEN = jaxreg.GraphSelection(
    fit=FIT,
    lam=0.2,
    lams=np.array([0.4, 0.1, 0.2]),
    scores=np.array([9.0, 8.0, 7.0]),
    n_edges=np.array([0, 5, 2]),
    criterion="ebic",
    info=INFO,
)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_edges_join_their_names_and_show_sign_strength_and_stability(ax):
    frequency = np.where(PRECISION == -1, 0.5, 1)
    lines, _ = plot.graph(CHOSEN, names=list("abcd"), frequency=frequency, ax=ax).collections

    def nearest_name(point):
        return min(ax.texts, key=lambda text: np.hypot(*(text.get_position() - point))).get_text()

    ends = [nearest_name(arc[0]) + nearest_name(arc[-1]) for arc in lines.get_segments()]
    assert ends == ["bc", "ac"]
    key = {
        t.get_text(): line for t, line in zip(ax.legend_.texts, ax.legend_.get_lines(), strict=True)
    }
    weak, strong = lines.get_colors()
    assert_allclose(weak[:3], to_rgb(key["-0.5"].get_color()))
    assert_allclose(strong, (*to_rgb(key["+0.5"].get_color()), key["50%"].get_alpha()))
    assert weak[3] == 1
    assert lines.get_linewidths()[0] < lines.get_linewidths()[1] == key["+0.5"].get_linewidth()


def test_a_stability_sets_the_opacity_and_groups_colour_and_gather_the_nodes(ax):
    frequency = np.where(PRECISION == -1, 0.5, 1)
    stable = jaxreg.Stability(fit=CHOSEN, frequency=frequency, n_failed=0, info=INFO)
    lines, nodes = plot.graph(stable, groups=["u", "u", "v", "v"], ax=ax).collections
    expected, _ = plot.graph(FIT, frequency=frequency, ax=Figure().subplots()).collections
    assert_allclose(lines.get_colors(), expected.get_colors())
    (key,) = ax.artists
    assert [text.get_text() for text in key.texts] == ["u", "v"]
    u, v = (patch.get_facecolor() for patch in key.get_patches())
    assert u != v
    assert_allclose(nodes.get_facecolors(), [u, u, v, v])
    # Variable 2 links 0 and 1, and would otherwise stand between them.
    assert np.dot(*nodes.get_offsets()[:2]) == pytest.approx(0, abs=1e-12)
    with pytest.raises(ValueError, match="groups must have 4 entries"):
        plot.graph(FIT, groups=[1, 2], ax=ax)


def test_the_precision_of_a_selection_is_that_of_its_fit(ax):
    (image,) = plot.precision(CHOSEN, ax=ax).images
    assert_allclose(image.get_array()[2], [1, -1, 2, 0])


def test_a_path_of_graphs_shows_each_edges_partial_correlation(ax):
    fits = replace(FIT, precision=np.stack([np.eye(4), PRECISION]), lam=np.array([0.4, 0.2]))
    first, second = plot.path(fits, names=list("abcd"), ax=ax).lines
    assert [text.get_text() for text in ax.legend_.texts] == ["a – c", "b – c"]
    assert_allclose(first.get_xydata(), [[0.2, 0.5], [0.4, 0]])
    assert_allclose(second.get_ydata(), [-0.25, 0])


def test_a_graph_with_no_edges_still_names_its_variables(ax):
    plot.graph(replace(FIT, precision=np.eye(4), n_edges=0), ax=ax).figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == ["x0", "x1", "x2", "x3"]
    assert ax.collections[0].get_segments() == []


def test_the_criterion_is_drawn_in_order_with_its_choice(ax):
    curve, choice = plot.criterion(CHOSEN, ax=ax).lines
    assert_allclose(curve.get_xydata(), [[0.1, 8], [0.2, 7], [0.4, 9]])
    assert choice.get_xdata()[0] == 0.2
    assert ax.get_ylabel() == "EBIC"


def test_what_cannot_be_drawn_is_refused(ax):
    for frequency in (np.ones(4), np.full((4, 4), 90)):
        with pytest.raises(ValueError, match="frequency must"):
            plot.graph(FIT, frequency=frequency, ax=ax)
    with pytest.raises(TypeError, match="one result of glasso_select"):
        plot.criterion(FIT, ax=ax)


@pytest.mark.shared
def test_sachss_data_give_a_selected_graph_with_stabilities(ax):
    cells = np.log(reference.table("sachs.csv.gz"))
    key = jax.random.key(0)
    chosen = jaxreg.glasso_select(key, cells, criterion="stars", standardize=True)
    stable = jaxreg.stability(
        key, lambda rows: jaxreg.glasso(jaxreg.moments(rows).corr, chosen.lam), cells
    )
    lines, _ = plot.graph(stable, ax=ax).collections
    assert [text.get_text() for text in ax.texts] == list(cells)
    assert 0 < len(lines.get_segments()) == int(chosen.fit.n_edges) < 55 / 2
    # Raf activates Mek, the best known link of this pathway.
    raf, mek = cells.columns.get_indexer(["praf", "pmek"])
    assert chosen.fit.partial_corr[raf, mek] > 0
    assert stable.frequency[raf, mek] == 1
