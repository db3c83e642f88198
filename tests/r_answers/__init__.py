"""Answers from R, and the tables that they were computed on.

`python -m tests.r_answers` makes the JSON files again. It needs Rscript on the path, with the
packages glmnet, glassoFast, elasticnet, sandwich and jsonlite.
"""

import functools
import json
from pathlib import Path

import numpy as np
from sklearn import datasets

from tests.problems import BASE_X, BASE_Y, WIDE_X, WIDE_Y

FOLDER = Path(__file__).parent


@functools.cache
def tables():
    """X and y by name: two seeded problems, and two tables that come with scikit-learn."""
    wine = datasets.load_wine().data
    return {
        "base": (BASE_X, BASE_Y),
        "wide": (WIDE_X, WIDE_Y),
        "diabetes": datasets.load_diabetes(return_X_y=True, scaled=False),
        # Alcohol, from five measurements that differ a thousandfold in size.
        "wine": (wine[:, [1, 4, 7, 9, 12]], wine[:, 0]),
    }


def weights(n):
    """The row weights of the weighted cases, `(1:n - 1) %% 4` in R."""
    return np.arange(n) % 4.0


@functools.cache
def answers(script="answers"):
    """What an R script wrote; for answers.R, by function, then by table."""
    return json.loads((FOLDER / f"{script}.json").read_text())
