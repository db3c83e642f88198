"""The pytrees that carry problems and results."""

import itertools

import jax

from jaxreg._families.built_in import FAMILIES


def test_jit_cannot_take_one_family_for_another():
    for one, other in itertools.combinations(FAMILIES.values(), 2):
        assert jax.tree.structure(one) != jax.tree.structure(other)
