import dataclasses

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxreg
from jaxreg import plot
from tests.pictures import has_coloured_marks
from tests.problems import BASE_X, BASE_Y

NAMES = ["a", "_b", "c", r"$\bad$", "e"]
SHOWN = ["a", "_b", "c", r"\$\bad\$", "e"]
LAMS = np.array([1.0, 100.0, 10.0])


@pytest.fixture
def ax():
    """Axes that are rendered afterwards, which is when a name taken for a formula would fail."""
    figure = Figure(figsize=(4, 3), dpi=40)
    yield figure.subplots()
    figure.draw_without_rendering()


@pytest.fixture(scope="module")
def ridges():
    return jax.vmap(lambda lam: jaxreg.ridge(BASE_X, BASE_Y, lam))(LAMS)


@pytest.fixture(scope="module")
def components():
    return jaxreg.pca(BASE_X, 2)


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_path_draws_each_named_coefficient_in_order_of_the_penalty(ridges, ax):
    assert plot.path(ridges, names=NAMES, ax=ax) is ax
    assert texts(ax.get_legend().texts) == SHOWN
    assert ax.get_xscale() == "log"
    for line, coef in zip(ax.lines, np.asarray(ridges.coef).T, strict=True):
        np.testing.assert_array_equal(line.get_data(), [[1, 10, 100], coef[[0, 2, 1]]])


def test_a_sweep_of_pcr_is_drawn_against_its_numbers_of_components(ax):
    fits = jax.vmap(lambda k: jaxreg.pcr(BASE_X, BASE_Y, k))(np.array([4, 1, 2]))
    plot.path(fits, ax=ax)
    assert ax.get_xlabel() == "Number of components"
    expected = [[1, 2, 4], np.asarray(fits.coef)[[1, 2, 0], 0]]
    np.testing.assert_array_equal(ax.lines[0].get_data(), expected)


def test_path_keeps_a_zero_penalty_in_view(ridges, ax):
    plot.path(dataclasses.replace(ridges, lam=LAMS - 1), ax=ax)
    assert ax.get_xlim()[0] <= 0


def test_a_wide_path_without_penalties_names_only_its_ten_largest(ridges, ax):
    coef = np.outer([0, 1, 2], np.arange(30.0))
    fits = jaxreg.LinearFit(coef=coef, intercept=np.zeros(3), info=ridges.info)
    plot.path(fits, names=range(30), ax=ax)
    assert texts(ax.get_legend().texts) == [str(j) for j in range(20, 30)]
    assert len(ax.lines) == 29
    np.testing.assert_array_equal(ax.lines[-1].get_data(), [[0, 1, 2], [0, 29, 58]])


def test_cv_draws_the_mean_and_standard_error_of_the_folds_that_were_tested(ridges, ax):
    coef = np.array([1.0, 0, 0, 2, 0])
    fit = jaxreg.LassoFit(coef=coef, intercept=0.0, lam=10.0, df=2, info=ridges.info)
    fold_mse = np.array([[4, 7, 1], [6, 9, 3], [np.nan] * 3])
    chosen = jaxreg.LassoCV(
        fit=fit, lams=LAMS, fold_mse=fold_mse, lam_min=10.0, lam_1se=100.0, info=ridges.info
    )
    mean, least, sparse = plot.cv(chosen, names=NAMES, ax=ax).lines
    np.testing.assert_array_equal(mean.get_data(), [[1, 10, 100], [5, 2, 8]])
    band = ax.collections[0].get_paths()[0].vertices
    assert set(band[band[:, 0] == 10, 1].round(12)) == {1, 3}
    assert (least.get_xdata()[0], sparse.get_xdata()[0]) == (10, 100)
    assert ax.get_title() == f"Kept: a, {SHOWN[3]}"


def test_cv_draws_a_table_of_errors_by_penalty_or_by_position(ax):
    errors = np.array([[1.0, 8, 1.5], [3, 10, 3.5]])
    mean, least, sparse = plot.cv(errors, lams=LAMS, ax=ax).lines
    np.testing.assert_array_equal(mean.get_data(), [[1, 10, 100], [2, 2.5, 9]])
    assert (least.get_xdata()[0], sparse.get_xdata()[0]) == (1, 10)
    _, least, sparse = plot.cv(errors[:, [1, 2, 0]], ax=Figure().subplots()).lines
    assert (least.get_xdata()[0], sparse.get_xdata()[0]) == (2, 1)
    with pytest.raises(ValueError, match=r"shape \(n_folds, m\), not \(3,\)"):
        plot.cv(errors[0])
    with pytest.raises(TypeError, match="one array of test errors, not tuple"):
        plot.cv((errors, errors))


def test_residuals_are_drawn_against_fitted_values_with_the_influential_row_named(ax):
    y = BASE_Y + 30 * (np.arange(50) == 7)
    diagnostics = jaxreg.ols_diagnostics(jaxreg.ols(BASE_X, y), BASE_X, y)
    plot.residuals(diagnostics, names=[f"row {i}" for i in range(50)], ax=ax)
    design = np.column_stack([np.ones(50), BASE_X])
    fitted = design @ np.linalg.lstsq(design, y)[0]
    np.testing.assert_allclose(ax.collections[0].get_offsets().T, [fitted, y - fitted])
    assert texts(ax.texts)[0] == "row 7"


def test_loadings_mark_only_non_zeros_and_count_an_empty_component(components, ax):
    sparse = dataclasses.replace(components, loadings=np.outer([0, 0.8, 0, -0.6, 0], [1, 0]))
    first, second = plot.loadings(sparse, names=NAMES, ax=ax).lines[:2]
    np.testing.assert_array_equal(np.round(first.get_data(), 1)[1], [0.8, -0.6])
    np.testing.assert_array_equal(np.round(first.get_xdata()), [1, 3])
    assert len(second.get_xdata()) == 0
    assert texts(ax.get_legend().texts) == ["Component 1 (2 non-zero)", "Component 2 (0 non-zero)"]
    assert texts(ax.get_xticklabels()) == SHOWN


def test_of_many_names_a_few_are_shown_each_at_its_own_variable(components, ax):
    plot.loadings(
        dataclasses.replace(components, loadings=np.ones((500, 1))), names=range(500), ax=ax
    )
    assert 10 <= len(ax.get_xticks()) <= 40
    assert texts(ax.get_xticklabels()) == [str(tick) for tick in ax.get_xticks()]


def test_precision_colours_each_edge_as_the_legend_says(components, ax):
    matrix = np.array([[2, -1, 0], [-1, 2, 0.5], [0, 0.5, 2]])
    fit = jaxreg.PrecisionFit(precision=matrix, cov=matrix, n_edges=2, info=components.info)
    (image,) = plot.precision(fit, names=NAMES[2:], ax=ax).images
    colours, legend = image.to_rgba(image.get_array()), ax.get_legend()
    key = dict(zip(texts(legend.texts), legend.get_patches(), strict=True))
    assert tuple(colours[0, 1]) == key["Positive"].get_facecolor()
    assert tuple(colours[1, 2]) == key["Negative"].get_facecolor()
    assert tuple(colours[0, 2]) == (1, 1, 1, 1)
    assert texts(ax.get_yticklabels()) == SHOWN[2:]


def test_without_axes_a_new_figure_is_made(components):
    plt.switch_backend("agg")
    first, second = plot.loadings(components), plot.loadings(components)
    assert first.figure is not second.figure
    plt.close("all")


def test_what_cannot_be_drawn_is_refused_with_the_reason(ridges, components):
    with pytest.raises(TypeError, match="one result of ols_diagnostics, not RidgeFit"):
        plot.residuals(ridges)
    with pytest.raises(ValueError, match=r"a sweep.*has shape \(5,\)"):
        plot.path(dataclasses.replace(ridges, coef=np.ones(5)))
    with pytest.raises(ValueError, match="the fit failed"):
        plot.loadings(dataclasses.replace(components, loadings=np.full((5, 2), np.nan)))
    with pytest.raises(ValueError, match="names must have 5 entries, not 4"):
        plot.loadings(components, names=NAMES[:4])


def test_the_check_for_a_picture_fails_on_empty_axes(ridges, tmp_path):
    figure = Figure()
    ax = figure.subplots()
    ax.set(title="Title", xlabel="x")
    figure.savefig(tmp_path / "empty.png")
    plot.path(ridges, ax=ax).figure.savefig(tmp_path / "drawn.png")
    assert not has_coloured_marks(tmp_path / "empty.png")
    assert has_coloured_marks(tmp_path / "drawn.png")
