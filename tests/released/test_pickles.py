"""What users pickled with any release still opens, and answers as it did."""

import pickle
from pathlib import Path

import jax
import pytest
from numpy.testing import assert_allclose

from tests.released.store import readings

STORED = sorted(Path(__file__).parent.glob("*/*.pickle"))


def test_there_are_pickles():
    assert STORED


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_result_opens_and_can_be_stored_again(path):
    old, expected = pickle.loads(path.read_bytes())
    assert type(old).__module__ == "jaxreg"
    for value in (old, jax.tree.map(lambda leaf: leaf, pickle.loads(pickle.dumps(old)))):
        assert type(value).__name__ in repr(value)
        now = readings(value)
        for name, array in expected.items():
            assert_allclose(now[name], array, rtol=1e-10, atol=1e-12, err_msg=name)
