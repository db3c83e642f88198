"""Trace a user's function once, and read or rewrite the operations that it recorded."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params


def trace_once(function: Callable[..., Any], *args: Any) -> tuple[Callable[..., Any], int]:
    """An equal function for arguments like these, and the bytes in the largest array it creates.

    JAX writes a Python number into the program that uses it, so that each new λ would compile
    again. In the function returned, the numbers are arrays that it closes over. Only those inside
    the user's own `jit` or `lax` loops stay as they are.
    """
    traced, shapes = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*args)
    numbers: dict[Var, np.ndarray] = {}

    def as_variable(operand: Any) -> Any:
        kind = operand.aval
        if not isinstance(operand, Literal) or kind.shape != ():
            return operand
        variable = Var(kind)
        # JAX would write a zero-dimensional array into the program again.
        numbers[variable] = np.full(1, operand.val, kind.dtype)
        return variable

    steps = [step.replace(invars=list(map(as_variable, step.invars))) for step in traced.jaxpr.eqns]
    outputs = list(map(as_variable, traced.jaxpr.outvars))
    inputs = [*traced.jaxpr.invars, *numbers]
    program = traced.jaxpr.replace(invars=inputs, eqns=steps, outvars=outputs)

    def evaluate(*args: Any) -> Any:
        scalars = [lax.reshape(number, ()) for number in numbers.values()]
        results = jax.core.eval_jaxpr(program, traced.consts, *jax.tree.leaves(args), *scalars)
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    arrays = (var.aval for step in _all_steps(traced.jaxpr) for var in step.outvars)
    sizes = (a.size * a.dtype.itemsize for a in arrays if isinstance(a, jax.core.ShapedArray))
    return evaluate, max(sizes, default=0)


def _all_steps(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    for step in jaxpr.eqns:
        yield step
        for inner in jaxprs_in_params(step.params):
            yield from _all_steps(inner)
