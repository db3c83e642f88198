"""What users pickled with any release still opens, and answers as it did."""

import dataclasses
import pickle
from pathlib import Path

import jax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.released.store import readings

HERE = Path(__file__).parent
STORED = sorted(HERE.glob("*/*.pickle"))

# scikit-learn warns of any pickle that another of its versions wrote.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def assert_reads_as(value, expected):
    now = readings(value)
    for name, array in expected.items():
        if array.dtype.kind == "f":
            assert_allclose(now[name], array, rtol=1e-10, atol=1e-12, err_msg=name)
        else:
            assert_array_equal(now[name], array, err_msg=name)


def test_every_release_has_pickles():
    assert {path.parent.name for path in STORED} == {"0.1.0", "0.2.0"}


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_result_opens_and_can_be_stored_again(path):
    old, expected = pickle.loads(path.read_bytes())
    assert type(old).__module__ in ("jaxreg", "jaxreg.sklearn")
    for value in (old, pickle.loads(pickle.dumps(old))):
        assert type(value).__name__ in repr(value)
        assert_reads_as(value, expected)
    if dataclasses.is_dataclass(old):
        # Labels are no part of the pytree.
        numbers = {k: x for k, x in expected.items() if not k.endswith(("names", "classes"))}
        assert_reads_as(jax.tree.map(lambda leaf: leaf, old), numbers)
