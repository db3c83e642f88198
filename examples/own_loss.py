"""A loss of your own

Write the loss for one row, and `glm_path` gives its certified lasso path. Here Huber's loss guards
against gross errors. The table is scikit-learn's diabetes data, with a simulated fault: every
twentieth response has been recorded ten times too large.
"""

import jax
import jax.numpy as jnp
import pandas as pd
from sklearn.datasets import load_diabetes

import jaxreg
from jaxreg import plot

jax.config.update("jax_enable_x64", True)

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
faulty = y.where(y.index % 20 > 0, 10 * y)


def huber(eta, y):
    size = jnp.abs(y - eta)
    return jnp.where(size < 75, size**2 / 2, 75 * (size - 75 / 2))


path = jaxreg.glm_path(X, faulty, family=huber, standardize=True)
print("Every penalty is certified:", bool(path.info.ok.all()))

fits = {
    "clean data": jaxreg.lasso(X, y, 3.0, standardize=True),
    "squared loss": jaxreg.lasso(X, faulty, 3.0, standardize=True),
    "Huber's loss": jaxreg.glm(X, faulty, 3.0, family=huber, standardize=True),
}
print(pd.DataFrame({name: fit.to_frame()["coef"] for name, fit in fits.items()}).round(1))

plot.path(path)
