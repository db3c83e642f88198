"""Fits to a table whose rows lie on several devices. `sharded_run` calls these checks."""

import re

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jaxreg


def logistic(X, y, lam):
    return jaxreg.glm(X, y > 0, lam, family="binomial").coef


# Each fit, and the most scratch memory that a CPU device may need for it, in shares of the table.
FITS = {
    "ols": (lambda X, y: jaxreg.ols(X, y).stderr, 4.1),
    "ridge": (lambda X, y: jaxreg.ridge(X, y, 1.0).coef, 4),
    "lasso_path": (lambda X, y: jaxreg.lasso_path(X, y, weights=y * y).coef, 4),
    "glm": (lambda X, y: logistic(X, y, 0.01), 4),
    "moments": (lambda X, _: jaxreg.moments(X).cov, 4),
    "pca": (lambda X, _: jaxreg.pca(X, 2).loadings, 4),
}
OTHER_FITS = {
    "pcr": (lambda X, y: jaxreg.pcr(X, y, 3).coef, 4),
    "elastic_net": (lambda X, y: jaxreg.elastic_net(X, y, 0.1, 0.5, standardize=True).coef, 4),
    "lasso_cv": (lambda X, y: jaxreg.lasso_cv(jax.random.key(0), X, y).fold_mse, 4),
    "gas_pca": (lambda X, _: jaxreg.gas_pca(X, 2).loadings, 4),
    "spca": (lambda X, _: jaxreg.spca(X, 2, 0.1).loadings, 4),
    "cardinality_pca": (lambda X, _: jaxreg.cardinality_pca(X, 2, 3).loadings, 4),
}


def by_rows(kind):
    mesh = jax.make_mesh((jax.device_count(),), ("rows",), (kind,))
    return NamedSharding(mesh, PartitionSpec("rows"))


def spread(array, sharding):
    return jax.make_array_from_callback(array.shape, sharding, lambda part: array[part])


def table():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4400, 6)) * [3, 2, 1, 1, 1, 1] + 5
    X[:, 2] = X[:, 1] + 1e-3 * X[:, 2]  # This sends least squares to its fallback.
    return X, X[:, 0] - X[:, 3] + rng.standard_normal(len(X))


def check_answers(fits):
    """A plain call on JAX's default kind of mesh, and `jit` on the other kind."""
    data = table()
    for name, (fit, _) in fits.items():
        expected = fit(*data)
        for kind, call in [(AxisType.Explicit, fit), (AxisType.Auto, jax.jit(fit))]:
            X, y = (spread(array, by_rows(kind)) for array in data)
            assert_allclose(call(X, y), expected, rtol=1e-6, atol=1e-7, err_msg=name)
            assert X._npy_value is None, f"{name} copied the table to the host"


def check_bad_input():
    X, y = table()
    X[-1, 0] = np.nan
    for fit in (jaxreg.ols, jaxreg.lasso_path, lambda X, _: jaxreg.moments(X)):
        with pytest.raises(ValueError, match="finite"):
            fit(*(spread(array, by_rows(AxisType.Explicit)) for array in (X, y)))


def check_memory(fits, n=4_000_000, padded_copies=0):
    """Only compile, for a table of 3.2 GB."""
    p, sharding = 200, by_rows(AxisType.Explicit)
    shapes = [jax.ShapeDtypeStruct(s, np.float32, sharding=sharding) for s in [(n, p), (n,)]]
    for name, (fit, most) in fits.items():
        program = jax.jit(fit).lower(*shapes).compile()
        assert not re.search(rf"\[\d{{7}},{p}\]\S* all-gather", program.as_text()), name
        shares = program.memory_analysis().temp_size_in_bytes / (4 * n * p / jax.device_count())
        assert shares <= most + padded_copies, (name, shares)


def check_rows_that_divide_into_no_equal_blocks():
    check_memory({name: FITS[name] for name in ("ols", "lasso_path", "glm")}, 4_000_012, 2)
