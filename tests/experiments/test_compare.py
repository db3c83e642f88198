import itertools
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import jaxreg
from experiments import answer, compare
from experiments.chains import Given, run_chains
from tests import reference
from tests.pictures import has_coloured_marks
from tests.problems import BASE_X

NAMES = ["=1+1", "größe", r"$\c$", "007", "NA"]
DENSE = ["GAS-PCA inverse", "GAS-PCA pinv", "GAS-PCA glasso", "GAS-PCA quic"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run the program on a table, leaving JAX's settings as the tests have them."""
    monkeypatch.setattr(compare, "select_device", lambda name: None)

    def on_table(table, *flags):
        table.to_csv(tmp_path / "in.csv", index=False)
        compare.main(["--data", str(tmp_path / "in.csv"), "--out", str(tmp_path / "out"), *flags])
        return read_tables(tmp_path / "out")

    return on_table


def read_tables(folder):
    as_text = {"dtype": {"variable": str, "row": str}, "keep_default_na": False, "na_values": [""]}
    return {path.stem: pd.read_csv(path, **as_text) for path in folder.glob("*.csv")}


def answer_for(X, folder, names=NAMES, k=2):
    """The answer alone, which compiles far less than the whole comparison."""
    question = answer.Question.about(X.shape[1], k, 3, seed=0)
    chains = {answer.METHOD: question.method(), **question.other_chains()}
    return answer.write(question, run_chains(chains, X, optimize=False), names, folder)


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
    table.insert(0, "sample", ["@home", *(f"{i:03}" for i in range(1, len(X)))])
    flags = "--drop label --standardize --components 2 --max-nonzero 3 --replicates 200 --row-names"
    tables = run(table, *flags.split())
    summary, loadings = tables["summary"], tables["loadings"]
    assert list(summary.status) == ["ok"] * 10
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
        scores = tables["scores"][tables["scores"].method == row.method]
        assert list(scores.row) == ["'@home", *table["sample"][1:]]
        np.testing.assert_allclose(scores.iloc[:, 2:], Z @ V, atol=1e-12)
    np.testing.assert_allclose(by_method["PCA"].T, PCA(2).fit(Z).components_)
    np.testing.assert_allclose(by_method["GAS-PCA glasso"], by_method["GAS-PCA quic"], atol=1e-6)
    assert summary.note.iloc[8].startswith("kernel edges")
    for picture in ("loadings", "stability", "variance_curve"):
        assert has_coloured_marks(tmp_path / "out" / f"{picture}.png")

    assert "The table holds" in printed
    assert answer.ADVICE in printed
    listed = tables["variables"].pivot(index="variable", columns="component", values="loading")
    listed = listed.reindex(loadings.variable[:5]).fillna(0)
    np.testing.assert_array_equal(listed, by_method[answer.METHOD])
    for row in tables["variables"].itertuples():
        line = f"{row.variable.lstrip(chr(39))} {row.loading:.3f} {row.stability:.2f}"
        assert line in " ".join(printed.split())
    curve = tables["variance_curve"].set_index("nonzeros").adjusted_variance
    np.testing.assert_allclose(curve[[3, 5]], summary.adjusted_variance[[9, 0]])


def test_the_stabilities_are_those_of_exhaustive_search_on_each_half(tmp_path):
    X = BASE_X + BASE_X[:, :1] * [0, 1, 0.5, 0.5, 0]
    text, _ = answer_for(X, tmp_path, k=1)
    assert text.startswith("The table holds at least 1 component,")
    kept, subsets = [], [list(subset) for subset in itertools.combinations(range(5), 3)]
    for pair in range(25):
        order = jax.random.permutation(jax.random.fold_in(jax.random.key(0), pair), len(X))
        for half in X[np.asarray(order)].reshape(2, -1, 5):
            best = max(subsets, key=lambda subset: np.linalg.norm(np.cov(half[:, subset].T), 2))
            kept.append(np.isin(range(5), best))
    expected = dict(zip(["'=1+1", *NAMES[1:]], np.mean(kept, axis=0), strict=True))
    found = read_tables(tmp_path)["variables"]
    assert list(found.stability) == [expected[name] for name in found.variable]
    assert found.stability.min() < 1


def test_noise_is_called_noise_and_each_name_keeps_to_its_line(tmp_path):
    noise = np.random.default_rng(0).standard_normal(BASE_X.shape)
    text, _ = answer_for(noise, tmp_path, [f"a\n\N{NO-BREAK SPACE}{j}" for j in range(5)], k=1)
    assert text.startswith("Nothing here")
    assert "not detected" in text
    assert text.count(r"a\n\xa0") == 3


def test_a_table_too_short_to_halve_gets_its_lists_and_no_earlier_stabilities(tmp_path):
    (tmp_path / "stability.png").touch()
    text, files = answer_for(BASE_X[:3], tmp_path)
    assert "There are no stabilities" in text
    assert sorted(files) == sorted(path.name for path in tmp_path.iterdir())
    assert read_tables(tmp_path)["variables"].stability.isna().all()


@pytest.mark.parametrize(
    ("p", "k", "given", "m"), [(2000, 3, None, 10), (13, 3, None, 5), (13, 3, 7, 7), (5, 1, 9, 5)]
)
def test_the_length_of_a_list(p, k, given, m):
    assert answer.Question.about(p, k, given, seed=0).m == m


def test_chains_that_differ_in_a_given_number_share_a_program():
    traced = []

    def scaled(X, factor):
        traced.append(factor)
        return jaxreg.pca(X * factor.astype(X.dtype), 2)

    outcomes = run_chains({"once": (Given(1), scaled), "twice": (Given(2), scaled)}, BASE_X)
    once, twice = (outcome.results[-1].variance for outcome in outcomes.values())
    np.testing.assert_allclose(twice, 4 * once)
    assert len(traced) == 1


@pytest.mark.shared
def test_colon_gets_twenty_named_genes_for_each_of_three_components(tmp_path):
    colon = reference.table("colon.csv.gz").drop(columns="tumour")
    question = answer.Question.about(colon.shape[1], 3, 20, seed=0)
    chains = {answer.METHOD: question.method(), **question.other_chains()}
    answer.write(question, run_chains(chains, colon.to_numpy()), list(colon), tmp_path)
    genes = read_tables(tmp_path)["variables"]
    assert list(genes.groupby("component").variable.nunique()) == [20, 20, 20]
    assert genes.stability.between(0, 1).all()
    first = genes.query("component == 1")
    assert (colon[first.variable] @ first.loading.to_numpy()).var() > 2 * colon.var().max()


@pytest.mark.slow
def test_the_bare_command_compares_all_methods_on_a_built_in_table(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    done = command("--out", str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert list(pd.read_csv(tmp_path / "summary.csv").status) == ["ok"] * 10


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
