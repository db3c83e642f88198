"""Public names."""

from jaxreg._short_lists.align import align
from jaxreg._short_lists.capping import cap_rows
from jaxreg._short_lists.cardinality import CardinalityFit, cardinality_pca
from jaxreg._short_lists.discoveries import discoveries
from jaxreg._short_lists.loading_errors import loading_test
from jaxreg._short_lists.sign_flips import ComponentTest, component_test
from jaxreg._short_lists.stability import Stability, stability

__all__ = [
    "CardinalityFit",
    "ComponentTest",
    "Stability",
    "align",
    "cap_rows",
    "cardinality_pca",
    "component_test",
    "discoveries",
    "loading_test",
    "stability",
]
