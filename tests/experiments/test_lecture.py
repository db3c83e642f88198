import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from experiments.lecture import __main__ as lecture
from experiments.lecture import hipparcos, smsa
from tests import reference
from tests.pictures import has_coloured_marks

ANSWERS = {p.id: p.values[0]["cases"][0]["answer"] for p in reference.files("ols") if p.id}
STARS = """   HIP  Vmag     RA    DE   Plx   pmRA   pmDE e_Plx    B-V
     1  5.00   60.0  15.0  10.0  100.0  -30.0  1.00  0.500
     2  7.50   60.0  15.0 100.0  100.0  -30.0  1.00  0.700
     3  2.50   60.0  15.0  10.0  100.0  -30.0  1.00  0.100
     4  2.50   60.0  15.0  10.0  100.0  -30.0  1.00  1.000
     5  5.00   60.0  15.0  10.0  100.0  -30.0  1.00
     6  5.00  200.0  15.0  10.0  100.0  -30.0  1.00  0.600
"""


@pytest.fixture(autouse=True)
def keep_jax_settings(monkeypatch):
    monkeypatch.setattr(lecture, "select_device", lambda name: None)


def test_without_the_tables_the_rest_runs_and_a_second_run_repeats_it(tmp_path, capsys):
    lecture.main(["--quick", "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "Left out the hipparcos example" in printed
    assert "Left out the smsa example" in printed
    for name in ("histograms", "marginals", "shrinkage", "paths"):
        assert has_coloured_marks(tmp_path / f"{name}.png")

    draws = pd.read_csv(tmp_path / "distributions.csv")
    np.testing.assert_allclose(draws.sample_correlation, [np.sqrt(2 / 3), 0], atol=0.05)
    np.testing.assert_allclose(draws[["sd_x", "sd_y"]], 1, atol=0.05)
    # The ratio is 1 where d²(λβ²/σ² − 2) = λ.
    crossings = pd.read_csv(tmp_path / "shrinkage.csv")
    np.testing.assert_allclose(crossings.crossing_d2, [np.nan] * 3 + [0.5], rtol=1e-4)
    # Shrinkage gains little on these data, so each method's best is near least squares' error.
    X, y = load_diabetes(return_X_y=True)
    scores = cross_val_score(LinearRegression(), X, y, cv=13, scoring="neg_mean_squared_error")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "paths.csv").cv_mse, -scores.mean(), rtol=0.02
    )

    lecture.main(["--quick", "--out", str(tmp_path)])
    assert capsys.readouterr().out == printed


@pytest.mark.shared
def test_the_hipparcos_fits_are_rs(tmp_path):
    fits = hipparcos.run(hipparcos.read(reference.data_path("hipparcos.csv")), tmp_path)
    assert list(fits.n) == [88, 88, 2678]
    names = ("main_sequence", "main_sequence_exp", "all")
    for fit, name in zip(fits.itertuples(), names, strict=True):
        r = ANSWERS[f"hipparcos_{name}_ols"]
        expected = [r["intercept"], *r["coef"], r["se"][1], r["r2"]]
        np.testing.assert_allclose([fit.intercept, fit.slope, fit.slope_stderr, fit.r2], expected)


@pytest.mark.shared
def test_the_smsa_inference_is_rs_and_near_the_printed_values(tmp_path):
    table = smsa.run(smsa.read(reference.data_path("smsa.csv")), tmp_path)
    r = ANSWERS["smsa_ols"]
    np.testing.assert_allclose(table.computed, [r["intercept"], *r["coef"], r["rss"], r["r2"]])
    inference = table[["stderr", "t", "p_value", "lower_95", "upper_95"]][:4].T
    expected = [r[name] for name in ("se", "t", "p_value", "ci_lower", "ci_upper")]
    np.testing.assert_allclose(inference, expected)
    np.testing.assert_allclose(table.printed[:5], table.computed[:5], rtol=3e-3)


def test_the_original_star_file_is_read_and_a_star_without_a_colour_left_out(tmp_path):
    (tmp_path / "HIP_star.dat").write_text(STARS)
    assert hipparcos.read(tmp_path / "HIP_star.dat").to_dict("list") == {
        "colour": [0.5, 0.7, 0.1, 1.0, 0.6],
        "log_l": [2, -1, 3, 3, 2],
        "main_sequence": [True, True, True, False, False],
    }


@pytest.mark.parametrize(
    ("flag", "name", "content", "cause"),
    [
        ("--hipparcos", "stars.dat", STARS.replace("100.0  100.0", "0  100.0"), "not positive"),
        ("--hipparcos", "stars.dat", STARS.replace("60.0", "10.0"), "fewer than three"),
        ("--hipparcos", "stars.csv", STARS, "fewer than two columns"),
        ("--smsa", "smsa.csv", "population,income\n1,2\n", "no column 'land_area'"),
        ("--smsa", "smsa.csv", "population,income,land_area,physicians\n1,2,3,4\n", "too few"),
    ],
    ids=["parallax", "no cluster", "separator", "column", "rows"],
)
def test_a_bad_table_is_refused_before_anything_is_written(tmp_path, flag, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(SystemExit, match=f"{name}: .*{cause}.* {flag} takes"):
        lecture.main([flag, str(tmp_path / name), "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()
