# Errors of weighted GLMs with an offset, from glm and the sandwich package.
paths <- commandArgs(trailingOnly = TRUE)
table <- as.matrix(read.table(file.path(paths[1], "base.txt")))
X <- table[, -1]
y <- table[, 1]
weights <- 1 + (seq_along(y) - 1) %% 4
responses <- list(binomial = as.numeric(sin(3 * y) + X[, 1] > 0), poisson = floor(abs(y)))

errors <- function(family) {
  control <- glm.control(epsilon = 1e-15, maxit = 100)
  by_glm <- function(start) {
    glm(responses[[family]] ~ X, family, weights = weights, offset = cos(y) / 2, start = start,
        control = control)
  }
  # glm keeps the weights of the step before its last, so it starts again from its answer.
  fit <- by_glm(coef(by_glm(NULL)))
  kinds <- c(HC1 = "HC1", HC2 = "HC2", HC3 = "HC3")
  lapply(kinds, function(kind) unname(sqrt(diag(sandwich::vcovHC(fit, type = kind)))))
}
jsonlite::write_json(sapply(names(responses), errors, simplify = FALSE), paths[2], digits = NA)
