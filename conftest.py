"""Settings shared by the tests and the docstring examples."""

import gc
import os
from pathlib import Path

import jax
import pytest

from jaxreg._core import compiling

# Compiling is nearly all of the suite's time, so every program is compiled as a small plain call's
# is. With XLA_FLAGS set to nothing, as in part of CI, every program is optimised instead: a plain
# call's as if it were large, and the others in full.
_FLAGS = ["--xla_backend_optimization_level=0"]
if jax.__version_info__ < (0, 11):  # An unknown flag aborts the process.
    _FLAGS += ["--xla_cpu_use_fusion_emitters=false", "--xla_cpu_parallel_codegen_split_count=1"]
if not os.environ.setdefault("XLA_FLAGS", " ".join(_FLAGS)):
    compiling._QUICK_WORK = -1
os.environ.setdefault("MPLBACKEND", "agg")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
# Copying each operation's traceback into its program takes a twelfth of the time.
jax.config.update("jax_traceback_in_locations_limit", 0)
# Tracing leaves millions of long-lived objects, which the collector would scan again and again.
gc.set_threshold(200_000, 20, 100)

_ROOT = Path(__file__).parent
# Linux allows a process 65530 memory maps, and each compiled program keeps some hundreds.
_MOST_MEMORY_MAPS = 45000
# Tests of one family need the same programs, so they run in one worker.
_FAMILIES = {
    "least_squares": ("least_squares", "ols", "ridge", "pcr", "pls"),
    "glm": ("glm",),
    "glasso": ("glasso", "quic"),
    "lasso": ("lasso", "elastic_net"),
    "pca": ("pca", "short_lists", "kernels"),
}


def pytest_addoption(parser):
    parser.addoption("--device", choices=("cpu", "gpu"), default="cpu", help="where to compute")


def pytest_configure(config):
    """With --device gpu, stop unless there is one: a silent run on the CPU would prove nothing."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The workers share it.
    if config.option.device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() != "gpu":
        raise pytest.UsageError("JAX finds no GPU; install its CUDA build")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the truth tests and the experiments' tests, and group the others by family."""
    for item in items:
        if item.path.stem == "test_truth":
            item.add_marker(pytest.mark.truth)
        if item.path.is_relative_to(_ROOT / "tests" / "experiments"):
            item.add_marker(pytest.mark.studies)
            group = item.path.stem
        else:
            where = f"{item.path.relative_to(_ROOT)} {item.name.partition('[')[2]}"
            families = (name for name, words in _FAMILIES.items() if any(w in where for w in words))
            group = next(families, item.path.stem)
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def _room_for_more_programs():
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > _MOST_MEMORY_MAPS:
        jax.clear_caches()


@pytest.fixture
def float32():
    """JAX as most users run it: with 64-bit mode off."""
    with jax.enable_x64(False):
        yield


@pytest.fixture
def accelerator_route(monkeypatch):
    """Run on the CPU the algorithms that a GPU or TPU would get."""
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    # JAX keys its caches on this setting, so these programs are kept apart from the CPU's. As
    # warnings are errors, it is no weaker than "raise".
    with jax.numpy_rank_promotion("warn"):
        yield
