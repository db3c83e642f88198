"""Check an installed jaxreg that has only its core dependencies."""

from importlib import resources, util

import numpy as np

import jaxreg

assert "site-packages" in jaxreg.__file__
assert resources.files(jaxreg).joinpath("py.typed").is_file()
assert not any(map(util.find_spec, ["experiments", "matplotlib", "pandas", "sklearn"]))

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 50))
X[:, :5] += 3 * rng.standard_normal((40, 1))
fit = jaxreg.gas_pca(X, 1)
assert fit.info.ok
assert np.flatnonzero(np.abs(fit.loadings) > 0.1).tolist() == [0, 1, 2, 3, 4]
print("GAS-PCA runs from", jaxreg.__file__)
