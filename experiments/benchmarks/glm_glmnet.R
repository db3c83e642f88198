# glmnet, served as glm_paths.py describes: Rscript glm_glmnet.R FOLDER FAMILY MIN_RATIO GROUP_SIZE
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
glmnet.control(fdev = 0, devmax = 1)  # Never stop a path early.

read <- function(name) {
  path <- file.path(arguments[1], name)
  if (file.exists(path)) readBin(path, "double", file.size(path) / 8)
}

y <- read("y")
offset <- read("offset")
starts <- read("indptr")
X <- if (is.null(starts)) matrix(read("X"), length(y)) else Matrix::sparseMatrix(
  i = read("indices") + 1, p = starts, x = read("X"), dims = c(length(y), length(starts) - 1)
)
resamples <- read("resamples")

fit <- function(X, y, tol) glmnet(
  X, y, family = arguments[2], offset = offset, lambda.min.ratio = as.numeric(arguments[3]),
  thresh = tol, maxit = 1e9
)
fit_all <- function(tol) {
  if (is.null(resamples)) return(list(fit(X, y, tol)))
  lapply(asplit(matrix(resamples + 1, length(y)), 2), function(rows) fit(X[rows, ], y[rows], tol))
}

requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  seconds <- sum(system.time(fits <- fit_all(as.numeric(request)))[c("user.self", "sys.self")])
  answer <- unlist(lapply(fits, function(path) as.vector(coef(path))), use.names = FALSE)
  writeBin(answer, file.path(arguments[1], "answer"))
  cat(seconds, "\n")
}
