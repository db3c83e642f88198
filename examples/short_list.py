"""A short list of variables, and how sure it is

Is there any structure in this table, and which few variables carry it? The data are simulated: 60
samples of 300 genes, in which genes 0 to 9 move together and so do genes 10 to 19. The rest is
noise. The test comes first, since any method will find "components" in pure noise.
"""

import jax
import numpy as np
import pandas as pd

import jaxreg
from jaxreg import plot

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
X = rng.standard_normal((60, 300))
X[:, :10] += 1.5 * rng.standard_normal((60, 1))
X[:, 10:20] += rng.standard_normal((60, 1))
table = pd.DataFrame(X).add_prefix("gene ")
key = jax.random.key(0)

k = int(jaxreg.component_test(key, table, 4).n_components())
print(f"{k} components stand out from noise")

stable = jaxreg.stability(key, lambda rows: jaxreg.cardinality_pca(rows, k, 12), table)
tests = jaxreg.loading_test(stable.fit, table)
found = jaxreg.discoveries(tests.p_value, 0.1, axis=-2)

second = pd.DataFrame(
    {
        "loading": stable.fit.loadings[:, 1],
        "stderr": tests.stderr[:, 1],
        "stability": stable.frequency[:, 1],
        "discovery": found[:, 1],
    },
    index=table.columns,
)
print(f"\nThe second component\n{second[second.loading != 0].round(2)}")

plot.stability(stable)
