"""A treatment's effect, given more controls than rows

In this simulated table of 200 rows the true effect is 1. A few of the 300 controls drive both the
treatment and the outcome, and we do not know which. Least squares cannot hold them all. Leaving
them out is biased, and the lasso's own slope comes with no interval. `lasso_test` corrects that
slope.

The correction rests on simulation and not on a theorem, and its interval is wider than that of an
oracle who knows the controls. It needs the confounders to be few: [many weak ones defeat it
silently](../methods/inference.md#where-lasso_test-fails), as does one that is not in the table.
"""

import jax
import numpy as np
import pandas as pd

import jaxreg
from jaxreg import plot

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.standard_normal((200, 300))).add_prefix("control ")
confounding = X.iloc[:, :3] @ [1.0, -0.8, 0.6]
X.insert(0, "treatment", 1.0 * (confounding + rng.standard_normal(200) > 0))
y = X.treatment + confounding + rng.standard_normal(200)

tests = {
    "no controls": jaxreg.ols(X[["treatment"]], y, cov_type="HC3").t_test("treatment"),
    "lasso_test": jaxreg.lasso_test(X, y, columns="treatment", cov_type="HC3"),
    "the true controls": jaxreg.ols(X.iloc[:, :4], y, cov_type="HC3").t_test("treatment"),
}
table = pd.concat([test.to_frame([method]) for method, test in tests.items()])
print(table[["estimate", "lower", "upper"]].round(2))

# Which columns matter at all? Test every slope, and hold the false discovery rate at 5%.
# That rate holds on average: here control 9 is a false discovery.
slopes = jaxreg.lasso_test(X, y, cov_type="HC3")
found = jaxreg.discoveries(slopes.p_value, 0.05, axis=0)
print("\nDiscoveries:", list(X.columns[np.asarray(found)]))

plot.estimates(slopes, top=10)
