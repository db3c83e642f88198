"""The manual's code runs and prints what its pages say, and its links lead somewhere."""

import re
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import pytest

import jaxreg
import jaxreg.plot
import jaxreg.sklearn
from docs import render
from tests import reference
from tests.pictures import has_coloured_marks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("experiments/**/*.md")]
NUMBER = re.compile(r"-?\d+(?:\.(\d+))?")


def each(paths):
    return pytest.mark.parametrize("path", sorted(paths), ids=lambda p: str(p.relative_to(ROOT)))


def code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def as_a_user_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = dict(jax.config.values)
    jax.config.update("jax_enable_x64", False)
    jax.config.update("jax_numpy_rank_promotion", "allow")
    jax.config.update("jax_numpy_dtype_promotion", "standard")
    yield
    plt.close("all")
    for option, value in before.items():
        if jax.config.values[option] != value:
            jax.config.update(option, value)


@pytest.mark.slow
@each(page for page in PAGES if code_blocks(page) and page.parent.name != "examples")
def test_a_pages_code_runs(path, capsys, as_a_user_starts):
    """A page's blocks share one namespace. A comment `# -> text` promises that output."""
    names = {}
    for block in code_blocks(path):
        exec(compile(block, path.name, "exec"), names)
        printed = capsys.readouterr().out
        for promised in re.findall(r"# -> (.*)", block):
            assert promised in printed


@pytest.mark.slow
@each(render.EXAMPLES)
def test_an_example_prints_and_draws_what_its_page_shows(path, as_a_user_starts):
    now = render.page(path, render.run(path))
    stored = (ROOT / "docs" / "examples" / f"{path.stem}.md").read_text("utf-8")
    assert NUMBER.sub("", now).split() == NUMBER.sub("", stored).split()
    # On another processor, a decimal may round the other way.
    for new, old in zip(NUMBER.finditer(now), NUMBER.finditer(stored), strict=True):
        assert abs(float(new[0]) - float(old[0])) <= (1.01 * 0.1 ** len(old[1]) if old[1] else 0)
    plt.savefig("picture.png")
    assert has_coloured_marks("picture.png")


@pytest.mark.shared
def test_sachss_data_give_a_named_graph(as_a_user_starts):
    # With 7466 rows, EBIC wants more edges than the default grid reaches.
    with pytest.warns(UserWarning, match="EBIC is still falling"):
        render.run(ROOT / "examples" / "graph.py", str(reference.data_path("sachs.csv.gz")))
    assert {"praf", "pmek"} <= {text.get_text() for text in plt.gca().texts}
    plt.savefig("picture.png")
    assert has_coloured_marks("picture.png")


@each(PAGES)
def test_links_lead_to_files(path):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", path.read_text("utf-8"))
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_the_reference_has_everything_public():
    pages = "".join(path.read_text("utf-8") for path in ROOT.glob("docs/reference/*.md"))
    modules = (jaxreg, jaxreg.kernels, jaxreg.objectives, jaxreg.plot, jaxreg.sklearn)
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    listed = set(re.findall(r"^::: (\S+)", pages, re.MULTILINE))
    assert {name for name in public if not {name, name.rpartition(".")[0]} & listed} == set()
