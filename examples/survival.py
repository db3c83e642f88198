"""Which markers predict survival, and by how much

Of 30 simulated markers, three change the hazard, by factors of 2, 0.5 and 1.5 for each unit. The
study ends before every patient has died, so some times are censored. A Cox lasso chooses markers on
half of the patients. The other half gives their hazard ratios, since intervals from the rows that
made the choice would be too hopeful.
"""

import jax
import numpy as np
import pandas as pd

import jaxreg
from jaxreg import plot

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.standard_normal((560, 30))).add_prefix("marker")
hazard = 2**X.marker0 * 0.5**X.marker1 * 1.5**X.marker2
death, end_of_study = rng.exponential(24 / hazard), rng.uniform(12, 60, len(X))
y = pd.DataFrame({"months": np.ceil(np.minimum(death, end_of_study)), "died": death < end_of_study})

cv = jaxreg.glm_cv(jax.random.key(0), X[:280], y[:280], family="cox", rule="1se")
chosen = X.columns[np.flatnonzero(cv.fit.coef)]

rows = X[280:][chosen], y[280:]
errors = jaxreg.glm_inference(jaxreg.glm(*rows, family="cox"), *rows, cov_type="HC0")

print(f"{y.died.mean():.0%} of the patients died during the study")
print(errors.to_frame(exponentiate=True)[["estimate", "lower", "upper"]].round(2))
plot.cv(cv)
