"""Run the examples and the tutorial, and write their pages and pictures.

From the root of a clone: `python -m docs.render [NAME ...]`.
"""

import ast
import contextlib
import io
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import jax
import matplotlib.pyplot as plt

DOCS = Path(__file__).parent
EXAMPLES = sorted(DOCS.parent.glob("examples/*.py"))


def run(script: Path, *arguments: str) -> str:
    """What a script prints. Its figure is left open."""
    plt.close("all")
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), mock.patch("sys.argv", [str(script), *arguments]):
        runpy.run_path(str(script), run_name="__main__")
    return printed.getvalue()


def page(script: Path, printed: str) -> str:
    """An example's page: its docstring, its code, its output and its picture."""
    source = script.read_text("utf-8")
    title, _, introduction = (ast.get_docstring(ast.parse(source)) or "").partition("\n\n")
    code = source.split('"""', 2)[2].strip()
    output = "\n".join(line.rstrip() for line in printed.splitlines())
    return (
        f"# {title}\n\n{introduction}\n\nIn a clone, this is `examples/{script.name}`.\n\n"
        f"```python\n{code}\n```\n\n```text\n{output}\n```\n\n![{title}]({script.stem}.png)\n"
    )


def draw_figures_of(path: Path) -> None:
    """Run a page's code, and save each block's figure where the picture after it points."""
    names: dict[str, object] = {}
    blocks = r"^```python\n(.*?)^```\n(?:\n!\[[^\]]*\]\(([^)]*)\))?"
    for code, picture in re.findall(blocks, path.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        plt.close("all")
        exec(code, names)
        if picture:
            plt.savefig(path.parent / picture, dpi=90, bbox_inches="tight")


def main(wanted: list[str]) -> None:
    """Render the named examples or pages; by default, all."""
    for path in (DOCS.parent / "README.md", DOCS / "tutorial.md", *EXAMPLES):
        if wanted and path.stem not in wanted:
            continue
        jax.config.update("jax_enable_x64", False)  # The page before may have turned it on.
        if path.suffix == ".md":
            draw_figures_of(path)
            continue
        (DOCS / "examples" / f"{path.stem}.md").write_text(page(path, run(path)), "utf-8")
        plt.savefig(DOCS / "examples" / f"{path.stem}.png", dpi=90, bbox_inches="tight")


if __name__ == "__main__":
    main(sys.argv[1:])
