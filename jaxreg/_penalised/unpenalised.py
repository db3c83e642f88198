"""A GLM with no penalty has many answers if its columns are dependent. Give that of least norm."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jaxreg._core.loops import unless
from jaxreg._data.sparse import SparseMatrix
from jaxreg._least_squares.whitening import least_norm
from jaxreg._penalised.by_homotopy import as_design
from jaxreg._penalised.model import Model
from jaxreg._penalised.solved import Solved


def is_unpenalised(model: Model, lams: Array) -> Array:
    """At which penalties no column is penalised. A column of infinite weight is left out."""
    if model.l1_factors is None:
        return lams == 0
    ratio = 1 if model.l1_ratio is None else model.l1_ratio
    ridge = 1 if model.ridge_factors is None else model.ridge_factors
    is_free = (ratio * model.l1_factors == 0) & ((1 - ratio) * ridge == 0)
    return (lams == 0) | (is_free | jnp.isinf(model.l1_factors)).all()


def with_least_norm(model: Model, solved: Solved) -> tuple[Solved, Array]:
    """The path with its unpenalised fits made shortest, and which of its fits have full rank."""
    unpenalised = is_unpenalised(model, solved.lams)
    if isinstance(model.X, SparseMatrix):  # It is never factorised, so the solver's test decides.
        return solved, ~(unpenalised & solved.is_flat)
    is_allowed = jnp.ones(model.X.shape[1], bool)
    if model.l1_factors is not None:
        is_allowed = model.l1_factors < jnp.inf

    def shortest() -> tuple[Array, Array, Array]:
        allowed = replace(model, X=jnp.where(is_allowed[None], model.X, 0))
        allowed = replace(allowed, weights=model.informative_weights)
        design = as_design(allowed, standardize=False)
        slopes, rank = least_norm(design, model.intercept, solved.coef.mT)
        is_deficient = unpenalised & (rank < is_allowed.sum(dtype=jnp.int32))
        # The shortest slopes might break a bound, so with bounds the solver's own are kept.
        moves = is_deficient[:, None, None] & (model.lower is None and model.upper is None)
        change = jnp.where(moves, slopes - solved.coef.mT, 0)
        return solved.coef + change.mT, solved.intercept - change @ design.x_mean, ~is_deficient

    as_found = (solved.coef, solved.intercept, jnp.ones_like(unpenalised))
    coef, intercept, full_rank = unless(~unpenalised.any(), shortest, as_found)
    return solved._replace(coef=coef, intercept=intercept), full_rank
