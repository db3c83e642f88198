# Writes selection.json: EBIC and StARS from huge and qgraph. Run it from this folder.
suppressMessages(library(huge))
set.seed(1)
n <- 150
p <- 12
truth <- 0.6^abs(outer(1:p, 1:p, "-"))
X <- round(matrix(rnorm(n * p), n) %*% chol(truth) %*% diag(seq(1, 3, length = p)), 2)

path <- huge(X, method = "glasso", nlambda = 8, lambda.min.ratio = 0.05, verbose = FALSE)
ebic <- huge.select(path, criterion = "ebic", verbose = FALSE)
set.seed(2)
stars <- huge.select(path, criterion = "stars", verbose = FALSE)
set.seed(2) # The same draws again, to record them.
subsamples <- t(replicate(20, sample(1:n, floor(10 * sqrt(n))))) - 1

free <- suppressWarnings(qgraph::EBICglasso(
  cor(X), n,
  gamma = 0.25, nlambda = 8, lambda.min.ratio = 0.05, returnAllResults = TRUE, verbose = FALSE
))

jsonlite::write_json(list(
  versions = sapply(c("huge", "qgraph"), function(name) paste(name, packageVersion(name))),
  X = X,
  lams = path$lambda,
  huge_ebic = list(scores = ebic$ebic.score, lam = ebic$opt.lambda, n_edges = path$df),
  huge_stars = list(subsamples = subsamples, variability = stars$variability, lam = stars$opt.lambda),
  qgraph = list(lams = free$lambda, scores = free$ebic, partial_corr = free$optnet)
), "selection.json", digits = 10, auto_unbox = TRUE)
