"""Command-line flags that the experiments share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from experiments.runtime import DEVICES


def at_least(least: float) -> Callable[[str], float]:
    """An argparse type for finite numbers from `least` up; whole ones if `least` is an int."""

    def number(text: str) -> float:
        value = type(least)(text)
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {least:g} and finite, not {text}")
        return value

    return number


def study_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    """A parser with the flags that every study takes."""
    parser = argparse.ArgumentParser(f"python -m experiments.{name}", description=description)
    add = parser.add_argument
    add("--quick", action="store_true", help="a small run, too short to draw conclusions from")
    add("--seed", type=at_least(0), default=0)
    add("--device", choices=DEVICES, default="cpu")
    add("--out", type=Path, metavar="DIR", help=f"default: results/{name} or results/{name}-quick")
    parser.set_defaults(study=name)
    return parser
