# Writes precision.json: graphical lassos from glassoFast. Run it from this folder.
set.seed(1)
p <- 12
truth <- 0.8^abs(outer(1:p, 1:p, "-"))
cases <- list()
for (n in c(100, 6)) {
  X <- matrix(rnorm(n * p), n) %*% chol(truth) %*% diag(seq(1, 3, length = p))
  S <- round(cov(X), 6)
  for (penalize_diagonal in c(TRUE, FALSE)) {
    lams <- c(2, 0.3, 0.03)
    precisions <- lapply(lams, function(lam) {
      penalty <- lam * (1 - diag(p) * !penalize_diagonal)
      glassoFast::glassoFast(S, penalty, thr = 1e-12, maxIt = 1e6)$wi
    })
    cases[[length(cases) + 1]] <- list(
      cov = S, lams = lams, penalize_diagonal = penalize_diagonal, precisions = precisions
    )
  }
}
jsonlite::write_json(
  list(version = paste("glassoFast", packageVersion("glassoFast")), cases = cases),
  "precision.json",
  digits = 10, auto_unbox = TRUE
)
