"""A graph with the stability of each edge

Which variables are related once all the others are held fixed? The graphical lasso answers with a
graph, and EBIC chooses its penalty. Refitting on halves of the rows shows which edges to trust. The
table is scikit-learn's wine data. Give the script a CSV file of positive measurements, such as the
flow cytometry of Sachs et al. (2005), to use that instead.
"""

import sys

import jax
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

import jaxreg
from jaxreg import plot

jax.config.update("jax_enable_x64", True)

table = np.log(pd.read_csv(sys.argv[1]) if sys.argv[1:] else load_wine(as_frame=True).data)

chosen = jaxreg.glasso_select(None, table, standardize=True)
print(f"EBIC chooses λ = {chosen.lam:.2f}, with {chosen.fit.n_edges} edges")


def graph(rows):
    return jaxreg.glasso(jaxreg.moments(rows).corr, chosen.lam)


stable = jaxreg.stability(jax.random.key(0), graph, table)
print(f"{np.triu(stable.frequency >= 0.9, 1).sum()} of them are in 90% of the half-samples")

plot.graph(stable)
