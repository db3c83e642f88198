# glmnet's elastic net with penalty factors. Run it by `python -m tests.r_answers`.
suppressMessages({ library(glmnet); library(jsonlite) })
paths <- commandArgs(trailingOnly = TRUE)
glmnet.control(thresh = 1e-24, maxit = 1e8)

fits <- function(name) {
  table <- unname(as.matrix(read.table(file.path(paths[1], paste0(name, ".txt")))))
  X <- table[, -1]
  y <- table[, 1]
  f <- c(0, 2, Inf, 3, rep(0.5, ncol(X) - 4))
  fit <- function(y, family) {
    as.numeric(coef(glmnet(X, y, family, alpha = 0.1, lambda = 0.2, penalty.factor = f)))
  }
  list(
    gaussian = fit(y / sqrt(mean((y - mean(y))^2)), "gaussian"),
    binomial = fit(y > median(y), "binomial")
  )
}
answers <- list(
  version = as.character(packageVersion("glmnet")), base = fits("base"), wide = fits("wide")
)
writeLines(toJSON(answers, digits = I(13), auto_unbox = TRUE), paths[2])
