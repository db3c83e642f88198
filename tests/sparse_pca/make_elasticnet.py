"""Write elasticnet.json: R's elasticnet::spca, run to convergence on a seeded table.

Run it with Rscript on the path: python -m tests.sparse_pca.make_elasticnet
"""

import json
import subprocess
from pathlib import Path

import numpy as np

from tests.sparse_pca import spiked

SCRIPT = """
S <- jsonlite::fromJSON(file("stdin"))
answer <- function(lam, ridge) {
  fit <- elasticnet::spca(
    S, 2, rep(lam, 2), "Gram", lambda = ridge, max.iter = 1e5, eps.conv = 1e-11
  )
  list(lam = lam, ridge = ridge, loadings = unname(fit$loadings), variance_ratio = fit$pev)
}
cat(jsonlite::toJSON(list(answer(1, 0.01), answer(3, 0.5)), digits = 10, auto_unbox = TRUE))
"""

if __name__ == "__main__":
    X, _ = spiked.draw(np.random.default_rng(0), 40, 50)
    cov = json.dumps(np.cov(X.T, bias=True).tolist())
    answers = subprocess.check_output(["Rscript", "-e", SCRIPT], input=cov, text=True)
    Path(__file__).with_name("elasticnet.json").write_text(answers + "\n")
