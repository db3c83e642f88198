import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.decomposition import PCA

import jaxreg
from experiments import compare
from experiments.chains import run_chains
from tests.problems import BASE_X

NAMES = ["=1+1", "größe", r"$\c$", "d", "e"]
DENSE = ["GAS-PCA inverse", "GAS-PCA pinv", "GAS-PCA glasso", "GAS-PCA quic"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the program on a table, leaving JAX's settings as the tests have them."""
    monkeypatch.setattr(compare, "select_device", lambda name: None)

    def on_table(table, *flags):
        table.to_csv(tmp_path / "in.csv", index=False)
        compare.main(["--data", str(tmp_path / "in.csv"), "--out", str(tmp_path / "out"), *flags])
        return [pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("summary", "loadings")]

    return on_table


def command(*flags):
    return subprocess.run(
        [sys.executable, "-m", "experiments.compare", *flags],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


def test_every_method_runs_and_the_files_agree_with_independent_arithmetic(run, tmp_path, capsys):
    X = BASE_X @ np.linalg.cholesky(0.8 ** abs(np.subtract.outer(range(5), range(5)))).T * 7
    table = pd.DataFrame(X, columns=NAMES).assign(label="text")
    flags = "--drop label --standardize --components 2 --max-nonzero 3 --replicates 200"
    summary, loadings = run(table, *flags.split())
    assert list(summary.status) == ["ok"] * 9
    assert list(loadings.variable[:5]) == ["'=1+1", *NAMES[1:]]
    printed, Z = capsys.readouterr().out, (X - X.mean(0)) / X.std(0)
    by_method = {name: rows.iloc[:, 2:].to_numpy() for name, rows in loadings.groupby("method")}
    for row in summary.itertuples():
        V = by_method[row.method]
        counts = np.count_nonzero(V, axis=0)
        assert row.nonzeros == "{} + {}".format(*counts)
        assert counts.max() <= 3 or row.method == "PCA"
        adjusted = (np.diag(np.linalg.qr(Z @ V).R) ** 2).sum() / (Z**2).sum()
        assert row.adjusted_variance == pytest.approx(adjusted)
        assert f"{row.nonzeros}      {adjusted:.1%}" in printed
    np.testing.assert_allclose(by_method["PCA"].T, PCA(2).fit(Z).components_)
    np.testing.assert_allclose(by_method["GAS-PCA glasso"], by_method["GAS-PCA quic"], atol=1e-6)
    assert summary.note.iloc[-1].startswith("kernel edges")
    assert imread(tmp_path / "out" / "loadings.png").std() > 0


@pytest.mark.slow
def test_the_bare_command_compares_all_methods_on_a_built_in_table(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    done = command("--out", str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert list(pd.read_csv(tmp_path / "summary.csv").status) == ["ok"] * 9


@pytest.mark.parametrize(
    ("shape", "skipped"),
    [((14, 13), []), ((13, 13), DENSE[:1]), ((60, 500), DENSE[:1]), ((600, 501), DENSE)],
)
def test_a_method_that_does_not_apply_is_skipped(shape, skipped):
    methods = compare.methods(shape, compare.parser().parse_args([]))
    assert [name for name, method in methods.items() if isinstance(method, str)] == skipped


def test_a_method_that_fails_gives_the_librarys_reason_and_stops_no_other():
    def first(X, _):
        return jaxreg.pca(X, 2)

    chains = {
        "refused": (lambda X, _: jaxreg.pca(X, 9),),
        "invalid": (first, lambda X, _: jaxreg.pca(X * np.nan, 2)),
        "skipped": "does not apply",
        "fine": (first,),
    }
    outcomes = run_chains(chains, BASE_X)
    summary = compare.summarise(outcomes)
    assert list(summary.status) == ["failed", "failed", "skipped", "ok"]
    for note, cause in zip(summary.note, ["n_components", "NaN", "not apply", ""], strict=True):
        assert cause in note
    assert "nan" not in compare.as_text(summary)


@pytest.mark.parametrize(
    ("column", "flags", "message"),
    [
        ("red", [], "column 'x' holds 'red' in data row 1"),
        (np.nan, [], "column 'x' has a missing value in data row 1"),
        (0.1, ["--standardize"], "column 'x' is constant"),
        (1.0, ["--components", "7"], "too few for --components 7"),
    ],
)
def test_a_bad_table_gets_one_line_and_writes_nothing(run, tmp_path, column, flags, message):
    with pytest.raises(SystemExit, match=f"^error: .*in.csv: .*{message}[^\n]*$"):
        run(pd.DataFrame(BASE_X, columns=NAMES).assign(x=column), *flags)
    assert not (tmp_path / "out").exists()


def test_an_output_folder_that_cannot_be_made_gets_one_line(run, tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(SystemExit, match=r"^error: cannot write .*out: File exists$"):
        run(pd.DataFrame(BASE_X, columns=NAMES))


def test_an_absent_device_gets_one_line():
    absent = "gpu" if jax.default_backend() == "tpu" else "tpu"
    done = command("--device", absent)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"error: JAX finds no {absent} device")
    assert "Traceback" not in done.stderr
