"""Solve the connected components of a large graph apart.

Join i and j wherever |Cᵢⱼ| > Λᵢⱼ. Both Θ and W are zero between the components of that graph, and
equal the identity on its isolated variables (Witten, Friedman and Simon, 2011; Mazumder and Hastie,
2012). Shapes must be fixed, so whole components are packed into bundles of one order.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._glasso.problem import Estimate, GraphProblem, GraphSolution, identity_like, on_diagonal

Solver = Callable[[GraphProblem], GraphSolution]

# Screening compiles the solver twice. Below this order, that takes a hundred calls to repay.
SCREENED_ORDER = 512


class _Merging(NamedTuple):
    """Each variable's label, which is a variable of its component and never rises."""

    labels: Array
    sizes: Array
    changed: Array


class _Solved(NamedTuple):
    """The solution so far, which covers the first `n_done` variables in order of component."""

    solution: GraphSolution
    n_done: Array


def bundle_order(p: int) -> int:
    """A bundle holds a quarter of the variables, and costs about 1/64 as much as the whole."""
    return p // 4


def screened(solve: Solver, problem: GraphProblem) -> GraphSolution:
    """Call `solve` on bundles if every component fits in one, and on the whole problem if not."""
    if len(problem.corr) < SCREENED_ORDER:
        return solve(problem)
    order = bundle_order(len(problem.corr))
    linked = (jnp.abs(problem.corr) > problem.penalty) | on_diagonal(problem.corr)
    labels, sizes = _components(linked, order)
    return lax.cond(
        sizes.max() <= order,
        lambda: _solve_in_bundles(solve, problem, labels, sizes, order),
        lambda: solve(problem),
    )


def _components(linked: Array, largest_wanted: int) -> tuple[Array, Array]:
    """Each variable's component and its size, unless some size passes `largest_wanted` first.

    This is hooking and shortcutting (Shiloach and Vishkin, 1982): each label takes the least label
    among its variables' neighbours, and each variable then takes the label of its label.
    """
    p = len(linked)

    def merge(state: _Merging) -> _Merging:
        least_nearby = jnp.where(linked, state.labels[:, None], p).min(axis=0)
        labels = least_nearby.at[state.labels].min(least_nearby)
        labels = labels[labels]
        sizes = jnp.zeros_like(labels).at[labels].add(1)[labels]
        return _Merging(labels, sizes, (labels != state.labels).any())

    def unfinished(state: _Merging) -> Array:
        return state.changed & (state.sizes.max() <= largest_wanted)

    apart = jnp.arange(p, dtype=jnp.int32)
    end = lax.while_loop(
        unfinished, merge, _Merging(apart, jnp.ones_like(apart), jnp.asarray(True))
    )
    return end.labels, end.sizes


def _solve_in_bundles(
    solve: Solver, problem: GraphProblem, labels: Array, sizes: Array, order: int
) -> GraphSolution:
    """The error and the number of iterations are the largest of any bundle's."""
    p, identity = len(labels), identity_like(problem.corr)
    # Isolated variables come last, and need no bundle.
    ranked = jnp.argsort(jnp.where(sizes > 1, labels, p)).astype(jnp.int32)
    n_linked = (sizes > 1).sum(dtype=jnp.int32)

    def solve_next(progress: _Solved) -> _Solved:
        places = progress.n_done + jnp.arange(order + 1, dtype=jnp.int32)
        variables = ranked.at[places].get(mode="clip")
        # The component of the first variable that does not fit waits for the next bundle.
        waiting = jnp.where(places[-1] < n_linked, labels[variables[-1]], p)
        is_member = ((places < n_linked) & (labels[variables] != waiting))[:-1]
        # The other places index out of bounds: they read as isolated variables, and write nothing.
        bundle = jnp.ix_(*[jnp.where(is_member, variables[:-1], p)] * 2)

        def part(matrix: Array) -> Array:
            return matrix.at[bundle].get(mode="fill", fill_value=0)

        corr = jnp.where(jnp.diag(~is_member), 1, part(problem.corr))
        new = solve(problem._replace(corr=corr, penalty=part(problem.penalty)))
        old = progress.solution
        estimate = Estimate(
            precision=old.estimate.precision.at[bundle].set(new.estimate.precision, mode="drop"),
            cov=old.estimate.cov.at[bundle].set(new.estimate.cov, mode="drop"),
            error=jnp.maximum(old.estimate.error, new.estimate.error),
        )
        return _Solved(
            GraphSolution(
                estimate, old.unbounded | new.unbounded, jnp.maximum(old.n_iter, new.n_iter)
            ),
            progress.n_done + is_member.sum(dtype=jnp.int32),
        )

    def unfinished(progress: _Solved) -> Array:
        # Under vmap this also runs where a component is too large, and would never advance.
        return (progress.n_done < n_linked) & (sizes.max() <= order)

    diagonal = Estimate(identity, identity, jnp.zeros((), identity.dtype))
    nothing = _Solved(GraphSolution(diagonal, jnp.asarray(False), jnp.int32(0)), jnp.int32(0))
    return lax.while_loop(unfinished, solve_next, nothing).solution
