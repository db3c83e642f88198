"""Trace a user's function once, and read or rewrite the operations that it recorded."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Program:
    """A traced function whose first argument is all the arrays and numbers that it closed over."""

    jaxpr: Jaxpr
    n_arrays: int
    results: Any

    def __call__(self, constants: Sequence[Any], *args: Any) -> Any:
        arrays = constants[: self.n_arrays]
        numbers = [lax.reshape(number, ()) for number in constants[self.n_arrays :]]
        results = jax.core.eval_jaxpr(self.jaxpr, arrays, *jax.tree.leaves(args), *numbers)
        return jax.tree.unflatten(self.results, results)


def trace(function: Callable[..., Any], *args: Any) -> tuple[Program, tuple[Any, ...]]:
    """The program for arguments like these, and its constants.

    JAX writes a Python number into the program that uses it, so that each new λ would compile
    again. Here numbers become constants, but for those inside the user's own `jit` or `lax` loops.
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
    jaxpr = traced.jaxpr.replace(invars=inputs, eqns=steps, outvars=outputs)
    program = Program(jaxpr, len(traced.consts), jax.tree.structure(shapes))
    return program, (*traced.consts, *numbers.values())


def with_shared_work_done(function: Callable[[Any], T], example: Any) -> tuple[Callable[..., T], T]:
    """Do now all that `function` does whatever its argument. Return the rest of it, and its shapes.

    XLA would repeat such work in every pass of a loop.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(example)
    whole, varying = traced.jaxpr, set(traced.jaxpr.invars)
    shared_steps, own_steps = [], []
    for step in whole.eqns:
        if step.effects or varying.intersection(_variables(step.invars)):
            own_steps.append(step)
            varying.update(step.outvars)
        else:
            shared_steps.append(step)
    # These steps cost nothing where they are used, but storing their results would.
    own_steps[:0] = [s for s in shared_steps if s.primitive.name in ("broadcast_in_dim", "iota")]
    made = {var for step in own_steps for var in step.outvars} | varying
    read = _variables([var for step in own_steps for var in step.invars] + list(whole.outvars))
    handed_on = list(dict.fromkeys(var for var in read if var not in made))
    first = whole.replace(invars=[], eqns=shared_steps, outvars=handed_on)
    rest = whole.replace(constvars=[], invars=[*handed_on, *whole.invars], eqns=own_steps)
    shared = jax.core.eval_jaxpr(first, traced.consts)

    def the_rest(argument: Any) -> T:
        results = jax.core.eval_jaxpr(rest, [], *shared, *jax.tree.leaves(argument))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return the_rest, shapes


def _variables(operands: Sequence[Any]) -> list[Var]:
    return [operand for operand in operands if not isinstance(operand, Literal)]


def largest_array(jaxpr: Jaxpr, platform: str | None = None) -> int:
    """The bytes in the largest array that a program creates, on one platform or on any."""
    arrays = (var.aval for step in all_steps(jaxpr, platform) for var in step.outvars)
    sizes = (a.size * a.dtype.itemsize for a in arrays if isinstance(a, jax.core.ShapedArray))
    return max(sizes, default=0)


def repeated_size(jaxpr: Jaxpr) -> int:
    """A measure of work: the most entries that one step writes, over loops of known length."""

    def of_step(step: JaxprEqn) -> int:
        inner = [repeated_size(program) for program in jaxprs_in_params(step.params)]
        if not inner:
            return max((getattr(var.aval, "size", 0) for var in step.outvars), default=0)
        return max(inner) * (step.params["length"] if step.primitive.name == "scan" else 1)

    return max(map(of_step, jaxpr.eqns), default=0)


def all_steps(jaxpr: Jaxpr, platform: str | None = None) -> Iterator[JaxprEqn]:
    """The operations of a program, and of the programs inside it, on one platform or on any."""
    for step in jaxpr.eqns:
        yield step
        for inner in programs_in(step, platform):
            yield from all_steps(inner, platform)


def programs_in(step: JaxprEqn, platform: str | None) -> list[Jaxpr]:
    """The programs that one operation may run. Of a choice by platform, only that platform's."""
    programs = list(jaxprs_in_params(step.params))
    if platform and (routes := step.params.get("branches_platforms")):
        pairs = zip(programs, routes, strict=True)
        return [program for program, names in pairs if not names or platform in names][:1]
    return programs


def _fingerprint(value: Any) -> Hashable:
    """Equal only for programs that compute the same values. What it cannot read differs."""
    if isinstance(value, ClosedJaxpr | Jaxpr):
        # A nested program that holds its own arrays is equal to itself alone.
        holds_arrays = bool(getattr(value, "consts", ()))
        program: Any = getattr(value, "jaxpr", value)
        return value if holds_arrays else operations(program)
    return tuple(map(_fingerprint, value)) if isinstance(value, tuple | list) else value


def operations(jaxpr: Jaxpr) -> Hashable:
    """A key that is equal only for programs with equal values. It ignores derivative rules."""
    numbers: dict[Any, int] = {}

    def name(var: Any) -> Hashable:
        if isinstance(var, Literal):
            return var.aval, np.asarray(var.val).tobytes()
        return var.aval, numbers.setdefault(var, len(numbers))

    def settings(step: JaxprEqn) -> Hashable:
        if step.primitive.name in ("custom_jvp_call", "custom_vjp_call"):
            return _fingerprint(step.params["call_jaxpr"])
        return tuple((key, _fingerprint(setting)) for key, setting in step.params.items())

    inputs = tuple(map(name, [*jaxpr.constvars, *jaxpr.invars]))
    # A step's context holds the global settings that act when it is lowered.
    steps = tuple(
        (step.primitive, settings(step), step.ctx, tuple(map(name, [*step.invars, *step.outvars])))
        for step in jaxpr.eqns
    )
    return inputs, steps, tuple(map(name, jaxpr.outvars))
