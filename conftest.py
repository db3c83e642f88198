"""Settings shared by the tests and the docstring examples."""

import os

import jax
import pytest

# Compiling is nearly all of the suite's time, and these flags make it several times faster. Setting
# XLA_FLAGS, even to nothing, tests the optimised code that users run.
_FLAGS = ["--xla_backend_optimization_level=0"]
if jax.__version_info__ < (0, 11):  # An unknown flag aborts the process.
    _FLAGS.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(_FLAGS))
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")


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
