"""Bad input names its cause in a plain call, and sets the status in compiled code."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import jaxreg
from jaxreg import Status
from tests.glm.problems import GROUPS, LABELS, SEVERAL, X, Y
from tests.problems import no_compilation

BINOMIAL, POISSON = {"family": "binomial"}, {"family": "poisson"}
MULTINOMIAL = {"family": "multinomial"}


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (
            np.r_[0, 2 * Y["binomial"][1:] - 1],
            BINOMIAL,
            r"between 0 and 1 for the binomial family; y\[\d+\] is -1",
        ),
        (np.ones(50), BINOMIAL, "single class: it is 1"),
        (Y["binomial"], BINOMIAL | {"weights": 1 - Y["binomial"]}, "single class: it is 0"),
        (Y["poisson"] - 1, POISSON, "non-negative for the Poisson family"),
        (np.zeros(50), POISSON, "y is 0 in every row"),
        (np.zeros(50, int), MULTINOMIAL, "single class"),
        (Y["gaussian"], MULTINOMIAL, "whole numbers or text"),
        (2 * Y["multinomial"], MULTINOMIAL, "sum to 1"),
        (np.eye(4)[LABELS], MULTINOMIAL, "class 3 never occurs"),
        (SEVERAL, BINOMIAL, "y must have shape"),
        (Y["gaussian"], {"family": "gamma"}, "family must be one of"),
        (Y["gaussian"], {"offset": np.full(50, np.inf)}, "offset must be finite"),
        (Y["gaussian"], {"l1_ratio": 1.5}, "l1_ratio must be between"),
        (Y["gaussian"], {"lower": 0.1}, "must contain 0"),
        (Y["gaussian"], {"upper": np.nan}, "upper must be at least 0"),
        (Y["gaussian"], {"groups": GROUPS[1:]}, "groups must have shape"),
        (Y["gaussian"], {"groups": GROUPS, "upper": 1.0}, "0 or infinite"),
        (SEVERAL, {"lower": -1.0}, "0 or infinite"),
        (Y["gaussian"], {"groups": GROUPS, "penalty_weights": range(5)}, "equal within a group"),
    ],
)
def test_bad_values_are_refused_before_compiling(y, options, cause):
    calls = (jaxreg.glm_path, jaxreg.glm_lams, lambda *a, **k: jaxreg.glm_cv(None, *a, **k))
    for call in calls:
        with no_compilation(), pytest.raises(ValueError, match=cause):
            call(X, y, **options)


def test_a_bad_entry_of_a_sparse_matrix_is_located():
    spoiled = X.copy()
    spoiled[7, 3] = np.inf
    with no_compilation(), pytest.raises(ValueError, match=r"X\[7, 3\] is inf"):
        jaxreg.glm(sparse.csr_array(spoiled), Y["gaussian"], 0.1)


def test_what_must_be_concrete_or_scalar_says_so():
    with pytest.raises(TypeError, match="one_hot"):
        jax.jit(lambda y: jaxreg.glm(X, y, 0.1, **MULTINOMIAL))(LABELS)
    with pytest.raises(TypeError, match="groups must be concrete"):
        jax.jit(lambda groups: jaxreg.glm(X, Y["gaussian"], 0.1, groups=groups))(GROUPS)
    with pytest.raises(TypeError, match="must return one float"):
        jaxreg.glm(X, SEVERAL, 0.1, family=lambda eta, y: (eta - y) ** 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "error", "cause"),
    [
        (lambda eta, y: jnp.log1p((eta - y) ** 2), ValueError, "not convex"),
        (lambda eta, y: eta - y * jnp.log(eta), ValueError, "not finite"),
        (lambda eta, y: jnp.exp(-eta) * y**2, np.linalg.LinAlgError, "no minimum"),
    ],
    ids=["cauchy", "log of zero", "falling"],
)
def test_a_bad_loss_is_named(loss, error, cause):
    with pytest.raises(error, match=cause):
        jaxreg.glm(X, Y["gaussian"], 0.1, family=loss)


@pytest.mark.slow
def test_a_loss_with_a_kink_is_not_certified():
    with pytest.warns(jaxreg.ConvergenceWarning, match="kink"):
        jaxreg.glm(X, Y["gaussian"], 0.1, family=lambda eta, y: jnp.abs(eta - y))


@pytest.mark.slow
def test_each_lane_has_its_own_status():
    ys = np.array([Y["binomial"], Y["binomial"] + 1, np.ones(50), X[:, 0] > 0])
    fits = jax.jit(jax.vmap(lambda y: jaxreg.glm(X, y, 0.0, **BINOMIAL)))(ys)
    invalid = Status.INVALID_INPUT
    assert_array_equal(fits.info.status, [Status.OK, invalid, invalid, Status.NO_SOLUTION])
    assert_array_equal(np.isnan(fits.coef).all(axis=1), [False, True, True, True])
