"""What MkDocs needs to build the site from pages that are written to be read in the repository."""

import html
import os
import re
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert


def on_page_markdown(markdown: str, *, page: Any, config: Any, **_: Any) -> str:
    """A link to a file outside docs/ has no page on the site, so it becomes that file's path."""
    docs = Path(config["docs_dir"])

    def as_path(link: re.Match[str]) -> str:
        target = (docs / page.file.src_path).parent.joinpath(link["target"]).resolve()
        if target.is_relative_to(docs) or not target.exists():
            return link[0]
        path = Path(os.path.relpath(target, docs.parent)).as_posix()
        return f"`{path}`" if link["text"].strip("`") in path else f"{link['text']} (`{path}`)"

    return re.sub(r"\[(?P<text>[^\]]+)\]\((?P<target>\.\./[^)#]+)\)", as_path, markdown)


def on_page_content(content: str, **_: Any) -> str:
    """Turn formulas into MathML, which browsers draw with no script and no network."""

    def as_mathml(formula: re.Match[str]) -> str:
        display = "block" if formula["tag"] == "div" else "inline"
        return convert(html.unescape(formula["latex"]), display=display)

    pattern = r'<(?P<tag>span|div) class="arithmatex">\\[(\[](?P<latex>.*?)\\[)\]]</(?P=tag)>'
    return re.sub(pattern, as_mathml, content, flags=re.DOTALL)
