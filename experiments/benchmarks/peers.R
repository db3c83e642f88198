# The peers in R, served as peers.py describes: Rscript peers.R FOLDER NAME
#
# A routine takes a problem and a tolerance, which is NULL for its default. It returns a function
# that gives the answer, so that unpacking is not timed.
or <- function(value, otherwise) if (is.null(value)) otherwise else value

glmnet_fit <- function(problem, tol, X = problem$X, ...) {
  glmnet::glmnet(X, problem$y, thresh = or(tol, 1e-7), maxit = 1e9, ...)
}

routines <- list(
  "glmnet lasso" = function(problem, tol) {
    X <- problem$X
    weights <- problem$penalty_weights
    if (!is.null(weights)) X <- X / rep(weights, each = nrow(X))
    fit <- glmnet_fit(
      problem, tol, X,
      lambda = problem$lams, alpha = or(problem$l1_ratio, 1), intercept = FALSE, standardize = FALSE
    )
    function() as.matrix(fit$beta) / or(weights, 1)
  },
  "glmnet GLM" = function(problem, tol) {
    fit <- glmnet_fit(
      problem, tol,
      family = problem$family, offset = problem$offset, lambda.min.ratio = problem$min_ratio
    )
    function() as.matrix(coef(fit))
  },
  "glmnet Cox" = function(problem, tol) {
    colnames(problem$y) <- c("time", "status")
    fit <- glmnet_fit(
      problem, tol,
      family = "cox", cox.ties = "breslow", lambda.min.ratio = problem$min_ratio
    )
    function() as.matrix(fit$beta)
  },
  "glmnet at given penalties" = function(problem, tol) {
    fit <- glmnet_fit(
      problem, tol,
      family = problem$family, weights = problem$weights, lambda = problem$lams, standardize = FALSE
    )
    function() as.matrix(coef(fit))
  },
  glassoFast = function(problem, tol) {
    tol <- or(tol, formals(glassoFast::glassoFast)$thr)
    fit <- glassoFast::glassoFast(problem$cov, problem$lams[1], thr = tol)
    precisions <- list(fit$wi)
    # On a path, each fit starts from the one before.
    for (lam in problem$lams[-1]) {
      fit <- glassoFast::glassoFast(
        problem$cov, lam,
        thr = tol, start = "warm", w.init = fit$w, wi.init = fit$wi
      )
      precisions[[length(precisions) + 1]] <- fit$wi
    }
    function() precisions
  },
  elasticnet = function(problem, tol) {
    n <- nrow(problem$X)
    penalties <- rep(n * problem$lam, problem$k)
    fit <- elasticnet::spca(problem$X, problem$k, penalties, lambda = n * problem$ridge)
    function() t(fit$loadings)
  }
)

# A problem that has `rows` is a resample of X and y, and making it is timed.
resampled <- function(problem) {
  if (is.null(problem$rows)) return(problem)
  modifyList(problem, list(X = problem$X[problem$rows + 1, ], y = problem$y[problem$rows + 1]))
}

read_problems <- function(folder) {
  read <- function(file) {
    readBin(file.path(folder, file), "double", file.size(file.path(folder, file)) / 8)
  }
  shaped <- function(values, shape) {
    if (length(shape) == 2) matrix(values, shape[1], byrow = TRUE) else values
  }
  shared <- list()
  batched <- list()
  for (fields in strsplit(readLines(file.path(folder, "contents")), " ")) {
    name <- fields[1]
    shape <- if (fields[2] != "word") as.integer(fields[-(1:2)])
    switch(fields[2],
      word = shared[[name]] <- fields[3],
      shared = shared[[name]] <- shaped(read(name), shape),
      sparse = shared[[name]] <- Matrix::sparseMatrix(
        i = read(paste0(name, ".rows")) + 1, p = read(paste0(name, ".starts")),
        x = read(name), dims = shape
      ),
      batched = batched[[name]] <- lapply(
        split(read(name), rep(seq_len(shape[1]), each = prod(shape[-1]))), shaped, shape[-1]
      )
    )
  }
  lapply(seq_len(max(1, lengths(batched))), function(i) c(shared, lapply(batched, `[[`, i)))
}

mean_time <- function(call) {
  clock <- function() sum(proc.time()[c("user.self", "sys.self")])
  start <- clock()
  count <- 0
  while ((elapsed <- clock() - start) < 0.05 || count == 0) {
    call()
    count <- count + 1
  }
  elapsed / count
}

arguments <- commandArgs(trailingOnly = TRUE)
routine <- routines[[arguments[2]]]
package <- sub(" .*", "", arguments[2])
if (is.null(routine) || !suppressMessages(requireNamespace(package, quietly = TRUE))) {
  cat("absent\n")
  quit()
}
if (package == "glmnet") glmnet::glmnet.control(fdev = 0, devmax = 1)  # Never stop a path early.

problems <- read_problems(arguments[1])
cat(package, format(packageVersion(package)), "\n")
requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  tol <- if (request == "default") NULL else as.numeric(request)
  seconds <- mean_time(function() fits <<- lapply(problems, function(p) routine(resampled(p), tol)))
  answers <- unlist(lapply(fits, function(fit) fit()), use.names = FALSE)
  writeBin(as.numeric(answers), file.path(arguments[1], "answer"))
  cat(seconds, "\n")
}
