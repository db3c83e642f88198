"""Imports run one way, and the experiments use only what users can."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"_core"},
    {"_solvers"},
    {"_covariance", "_resample"},
    {"_components"},
    {"_regression"},
    {"kernels", "objectives", "__init__"},
    {"plot", "sklearn"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imported(path):
    """The parts of jaxreg that a file imports."""
    found = re.findall(r"^\s*(?:from|import) jaxreg\b\.?(\w*)", path.read_text("utf-8"), re.M)
    return {name or "__init__" for name in found}


def test_a_layer_imports_only_from_those_below_it():
    for path in (ROOT / "jaxreg").rglob("*.py"):
        own = path.relative_to(ROOT / "jaxreg").parts[0].removesuffix(".py")
        assert all(DEPTH[name] <= DEPTH[own] for name in imported(path)), path


def test_the_experiments_use_only_the_public_api():
    names = set().union(*map(imported, (ROOT / "experiments").rglob("*.py")))
    assert {name for name in names if name.startswith("_")} == {"__init__"}
