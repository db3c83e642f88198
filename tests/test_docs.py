"""The manual's examples run and print what they say, and its links lead somewhere."""

import re
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page, capsys, tmp_path, monkeypatch):
    """A page's examples share one namespace. A comment `# -> text` promises that output."""
    monkeypatch.chdir(tmp_path)
    names, before = {}, dict(jax.config.values)
    try:
        for option, default in (
            ("jax_enable_x64", False),
            ("jax_numpy_rank_promotion", "allow"),
            ("jax_numpy_dtype_promotion", "standard"),
        ):
            jax.config.update(option, default)
        for example in examples(page):
            exec(compile(example, page.name, "exec"), names)
            printed = capsys.readouterr().out
            for promised in re.findall(r"# -> (.*)", example):
                assert promised in printed
    finally:
        for option, value in before.items():
            if jax.config.values[option] != value:
                jax.config.update(option, value)


@each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
