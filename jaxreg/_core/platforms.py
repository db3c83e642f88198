"""What differs between a CPU and an accelerator: the precision of products, and the best route."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")


def precise(function: Callable[P, T]) -> Callable[P, T]:
    """Ask for full-precision products, which accelerators do not give by default."""

    @functools.wraps(function)
    def at_full_precision(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return at_full_precision


def by_platform(*args: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """Call one of two equivalent routes, chosen when the program is lowered."""
    return jax.lax.platform_dependent(*args, cpu=cpu, default=accelerator)
