"""A regression table with clustered errors

Do a firm's market value and capital explain its investment? Grunfeld's panel, bundled with
statsmodels, follows eleven firms for twenty years. The errors of one firm are correlated, so they
are clustered by firm. Every 25th response is blanked here, to show how missing values are handled:
formulaic drops those rows, and turns the categories into dummy columns.
"""

import formulaic
import jax
import pandas as pd
from statsmodels.datasets import grunfeld

import jaxreg
from jaxreg import plot

jax.config.update("jax_enable_x64", True)

panel = grunfeld.load_pandas().data
panel["period"] = pd.cut(panel.year, [1934, 1940, 1945, 1954], labels=["early", "war", "late"])
panel.loc[::25, "invest"] = None

y, X = formulaic.model_matrix("invest ~ value + capital + period", panel)
X, y = X.drop(columns="Intercept"), y["invest"]
fit = jaxreg.ols(X, y, cov_type="cluster", clusters=panel.firm[X.index])

# to_frame gives a pandas frame, so to_csv and to_latex write it for a paper.
print(fit.to_frame().round(3))

periods = fit.f_test(["period[T.war]", "period[T.late]"])
print(f"\nDo the periods differ? F = {periods.statistic:.2f}, p = {periods.p_value:.2f}")

plot.residuals(jaxreg.ols_diagnostics(fit, X, y), names=panel.firm[X.index])
