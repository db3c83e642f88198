"""Odds ratios with their intervals

What goes with a vote for Dole, and not Clinton, in the American National Election Study of 1996?
The table is bundled with statsmodels. `glm` with no penalty is logistic regression by maximum
likelihood, and `glm_inference` adds the errors. Each odds ratio is for one unit of its column, with
the others held fixed, so age is counted in decades. These are associations, and not causes.
"""

import jax
import pandas as pd
from statsmodels.datasets import anes96

import jaxreg
from jaxreg import plot

jax.config.update("jax_enable_x64", True)

survey = anes96.load_pandas().data
X = pd.DataFrame(
    {
        "conservative, 1 to 7": survey.selfLR,
        "age in decades": survey.age / 10,
        "education, 1 to 7": survey.educ,
        "income, 1 to 24": survey.income,
        "days of TV news a week": survey.TVnews,
    }
)
fit = jaxreg.glm(X, survey.vote, family="binomial")
inference = jaxreg.glm_inference(fit, X, survey.vote)

odds = inference.to_frame(exponentiate=True).drop(index="intercept")
print(odds[["estimate", "lower", "upper", "p"]].round(3))

status = inference.f_test(["education, 1 to 7", "income, 1 to 24"])
print(f"\nEducation and income together: χ² = {2 * status.statistic:.1f} on 2 degrees of freedom")

plot.estimates(inference, exponentiate=True)
