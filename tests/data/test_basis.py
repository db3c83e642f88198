import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from jaxreg import polynomial_basis
from tests.problems import BASE_X, assert_derivative_matches_differences


@pytest.mark.parametrize(("p", "degree"), [(1, 6), (3, 1), (4, 4)])
def test_matches_scikit_learn(p, degree):
    expected = PolynomialFeatures(degree, include_bias=False).fit_transform(BASE_X[:, :p])
    assert_allclose(polynomial_basis(BASE_X[:, :p], degree), expected)


def test_powers_alone_and_small_integers():
    X = np.array([[100, -2]], np.int8)
    assert_array_equal(polynomial_basis(X, 3, interactions=False), [[100, -2, 1e4, 4, 1e6, -8]])
    assert_array_equal(polynomial_basis([2, 3], 2), [[2, 4], [3, 9]])


def test_derivative_at_zero():
    assert_derivative_matches_differences(lambda X: polynomial_basis(X, 3), [[0.0, 2.0]])


def test_impossible_requests_are_refused():
    with pytest.raises(ValueError, match=r"past the limit.*interactions=False"):
        polynomial_basis(np.ones((10, 1000)), 10)
    for degree in (0, 10**9):
        with pytest.raises(ValueError, match="degree must be between 1 and 100"):
            polynomial_basis(BASE_X, degree)
    with pytest.raises(TypeError, match="degree must be a plain integer"):
        polynomial_basis(BASE_X, 2.0)
