"""Honest probabilities from more variables than rows

A logistic lasso chooses its own penalty, so judging it needs an outer cross-validation around the
inner one. The rows are 100 of the tumours in scikit-learn's breast cancer table. Its 30
measurements are joined by 170 columns of simulated noise, so that n < p. Stratified folds keep the
share of malignant tumours the same in each.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import RocCurveDisplay, brier_score_loss, roc_auc_score

import jaxreg

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
measurements, benign = load_breast_cancer(return_X_y=True)
rows = rng.choice(len(benign), 100, replace=False)
X, y = np.c_[measurements[rows], rng.standard_normal((100, 170))], 1 - benign[rows]
outer_key, inner_key = jax.random.split(jax.random.key(0))


def probabilities(train, test):
    inner = jaxreg.make_folds(inner_key, len(train[1]), 5, strata=train[1])
    cv = jaxreg.glm_cv(None, *train, folds=inner, family="binomial", standardize=True)
    return cv.fit.predict(test[0]), jax.numpy.full(len(test[1]), cv.info.ok)


outer = jaxreg.make_folds(outer_key, len(y), 5, strata=y)
pooled, ok = jaxreg.cross_predict(None, probabilities, (X, y), folds=outer)

print(f"Every fit is OK: {ok.all()}")
print(f"Area under the ROC curve {roc_auc_score(y, pooled):.2f}")
print(f"Brier score {brier_score_loss(y, pooled):.2f}")
RocCurveDisplay.from_predictions(y, pooled, name="Out of fold", ax=plt.gca())
