# The peers in R, served as peers.py describes: Rscript peers.R FOLDER NAME
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
name <- arguments[2]

if (!suppressMessages(requireNamespace(name, quietly = TRUE))) {
  cat("absent\n")
  quit()
}

# A routine takes a problem and a tolerance, which is NULL for its default. It returns a function,
# so that unpacking the answer is not timed.
routines <- list(
  glmnet = function(problem, tol) {
    X <- problem$X
    y <- problem$y
    weights <- 1
    if (!is.null(problem$rows)) {
      X <- X[problem$rows + 1, ]
      y <- y[problem$rows + 1]
    }
    if (!is.null(problem$penalty_weights)) {
      weights <- problem$penalty_weights
      X <- X / rep(weights, each = nrow(X))
    }
    fit <- glmnet::glmnet(
      X, y,
      lambda = problem$lams, alpha = if (is.null(problem$l1_ratio)) 1 else problem$l1_ratio,
      intercept = FALSE, standardize = FALSE, maxit = 1e9,
      thresh = if (is.null(tol)) formals(glmnet::glmnet)$thresh else tol
    )
    function() as.matrix(fit$beta) / weights
  },
  glassoFast = function(problem, tol) {
    if (is.null(tol)) tol <- formals(glassoFast::glassoFast)$thr
    # A path has lams, and each fit on it starts from the one before.
    lams <- if (is.null(problem[["lams"]])) problem$lam else problem$lams
    fit <- glassoFast::glassoFast(problem$cov, lams[1], thr = tol)
    precisions <- list(fit$wi)
    for (lam in lams[-1]) {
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

read_problems <- function() {
  problems <- list()
  for (fields in strsplit(readLines(file.path(folder, "shapes.txt")), " ")) {
    shape <- as.integer(fields[-1])
    size <- prod(shape[-1])
    source <- file(file.path(folder, fields[1]), "rb")
    for (i in seq_len(shape[1])) {
      values <- readBin(source, "double", size)
      if (length(shape) == 3) values <- matrix(values, shape[2], shape[3], byrow = TRUE)
      if (i > length(problems)) problems[[i]] <- list()
      problems[[i]][[fields[1]]] <- values
    }
    close(source)
  }
  problems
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

problems <- read_problems()
cat(name, format(packageVersion(name)), "\n")
requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  tol <- if (request == "default") NULL else as.numeric(request)
  seconds <- mean_time(function() fits <<- lapply(problems, routines[[name]], tol))
  writeBin(as.numeric(unlist(lapply(fits, function(fit) fit()))), file.path(folder, "answer"))
  cat(seconds, "\n")
}
