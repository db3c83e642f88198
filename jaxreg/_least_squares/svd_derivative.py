"""Take values from a fixed decomposition, and derivatives from the normal equations.

Singular vectors have no derivative where singular values tie, although the fits built on them do.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxreg._core.derivatives import again
from jaxreg._core.platforms import precise
from jaxreg._core.results import result, static
from jaxreg._data.design import Design, Sample, make_design
from jaxreg._least_squares.svd import DesignSVD, svd_in_given_units

T = TypeVar("T")


@result
class DesignWithSVD:
    """A design with its SVD."""

    design: Design
    svd: DesignSVD
    intercept: bool = static()

    @property
    def root_weighted_y(self) -> Array:
        """√W y, the response in the space of U."""
        return jnp.sqrt(lax.stop_gradient(self.design.weights)) * self.design.y


def with_svd(sample: Sample) -> DesignWithSVD:
    """Factorise a sample once, for any number of fits. One with no columns gets a zero column."""
    if sample.X.shape[1] == 0:
        sample = replace(sample, X=jnp.zeros_like(sample.y)[:, None])
    design = make_design(sample)
    svd = svd_in_given_units(design, sample.intercept)
    return DesignWithSVD(design=design, svd=svd, intercept=sample.intercept)


Formula = Callable[[DesignWithSVD, Array], T]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def evaluate(spectral: Formula[T], smooth: Formula[T], data: DesignWithSVD, setting: Array) -> T:
    """Evaluate one of two equal formulas, with derivatives of any order.

    Args:
        spectral: The cheap and accurate one, which gives the value and the derivatives in the
            scalar `setting` alone.
        smooth: The one that is traced when the data are differentiated. It may use the SVD
            only in ways that would be valid for any fixed matrices.
        data: The design and its SVD.
        setting: A scalar, such as λ.
    """
    return spectral(data, setting)


@functools.partial(evaluate.defjvp, symbolic_zeros=True)
@precise
def _evaluate_jvp(spectral: Any, smooth: Any, primals: Any, tangents: Any) -> tuple[Any, Any]:
    value = again(evaluate, spectral, smooth)(*primals)
    leaves, structure = jax.tree.flatten(primals)
    moves = {i: t for i, t in enumerate(jax.tree.leaves(tangents)) if type(t) is not SymbolicZero}
    only_setting_moves = len(moves) == 1 and type(tangents[1]) is not SymbolicZero
    if only_setting_moves:
        # Going through the rule again keeps mixed second derivatives right.
        slopes = again(evaluate, _slope_of(spectral), _slope_of(smooth))(*primals)
        return value, jax.tree.map(lambda slope: slope * tangents[1], slopes)

    def of_moving(moving: dict[int, Array]) -> Any:
        merged = [moving.get(i, leaf) for i, leaf in enumerate(leaves)]
        return smooth(*jax.tree.unflatten(structure, merged))

    return value, jax.jvp(of_moving, ({i: leaves[i] for i in moves},), (moves,))[1]


def _slope_of(formula: Formula[T]) -> Formula[T]:
    return jax.jacfwd(formula, argnums=1)
