"""A simulation study, with a progress bar

How do the lasso's estimation error and its false selections depend on the sample size and the
penalty? Each of 500 simulated data sets for each size is fitted along one grid of λ. `replicate`
compiles the function once for each size, and runs it in batches.
"""

import functools

import jax
import numpy as np
import pandas as pd

import jaxreg

truth = np.r_[1.0, -1.0, 0.5, np.zeros(17)]
lams = np.array([0.4, 0.2, 0.1, 0.05])


def one_study(n, key):
    for_X, for_noise = jax.random.split(key)
    X = jax.random.normal(for_X, (n, len(truth)))
    return jaxreg.lasso_path(X, X @ truth + jax.random.normal(for_noise, (n,)), lams)


results = {}
for n in (50, 200):
    fits = jaxreg.replicate(jax.random.key(n), functools.partial(one_study, n), 500, progress=True)
    means = {
        "squared error": ((fits.coef - truth) ** 2).sum(axis=-1).mean(axis=0),
        "false selections": (fits.coef[..., truth == 0] != 0).sum(axis=-1).mean(axis=0),
    }
    results[n] = pd.DataFrame(means, index=pd.Index(lams, name="λ"), dtype=float)

table = pd.concat(results, names=["n"])
print(table.round(2))
table["squared error"].unstack("n").plot(marker="o", logx=True, ylabel="Mean squared error")
