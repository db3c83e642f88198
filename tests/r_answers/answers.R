# R's answers on the tables of __init__.py. Run it by `python -m tests.r_answers`.
suppressMessages({ library(glmnet); library(glassoFast); library(elasticnet); library(jsonlite) })
paths <- commandArgs(trailingOnly = TRUE)

# Calls answer(X, y, w) on each table.
on_tables <- function(names, answer) {
  sapply(names, simplify = FALSE, function(name) {
    table <- unname(as.matrix(read.table(file.path(paths[1], paste0(name, ".txt")))))
    answer(table[, -1], table[, 1], (seq_len(nrow(table)) - 1) %% 4)
  })
}
tall <- c("base", "diabetes", "wine")

lm_answer <- function(fit) {
  s <- summary(fit)
  list(
    table = unname(cbind(coef(s), confint(fit))), r2 = s$r.squared, adjusted = s$adj.r.squared,
    sigma = s$sigma, f = unname(s$fstatistic), leverage = unname(head(hatvalues(fit), 5)),
    studentized = unname(head(rstudent(fit), 5)), cooks_distance = unname(head(cooks.distance(fit), 5))
  )
}

tight_glmnet <- function(...) glmnet(..., thresh = 1e-24, maxit = 1e8)
glmnet_coef <- function(...) as.numeric(coef(tight_glmnet(...)))
covariance <- function(X) cov(X) * (nrow(X) - 1) / nrow(X)
tight_spca <- function(...) unname(t(spca(..., eps.conv = 1e-12)$loadings))

answers <- list(
  versions = c(
    list(R = as.character(getRversion())),
    sapply(c("glmnet", "glassoFast", "elasticnet"), simplify = FALSE, function(name) {
      as.character(packageVersion(name))
    })
  ),
  lm = on_tables(tall, function(X, y, w) list(
    plain = lm_answer(lm(y ~ X)),
    weighted = lm_answer(lm(y ~ X, weights = w)),
    no_intercept = lm_answer(lm(y ~ 0 + X))
  )),
  pcr = on_tables(c(tall, "wide"), function(X, y, w) {
    components <- prcomp(X, rank. = 3)
    as.numeric(components$rotation %*% coef(lm(y ~ components$x))[-1])
  }),
  glmnet = on_tables(c(tall, "wide"), function(X, y, w) {
    grid <- glmnet(X, y)$lambda
    list(
      grid = list(first = grid[1], second = grid[2], length = length(grid)),
      lasso = glmnet_coef(X, y, lambda = 0.1),
      weighted_lasso = glmnet_coef(X, y, lambda = 0.1, weights = w),
      factors = glmnet_coef(X, y, lambda = 0.1, penalty.factor = seq_len(ncol(X)) - 1),
      net = glmnet_coef(X, y, lambda = 0.5, alpha = 0.5),
      weighted_net = glmnet_coef(X, y, lambda = 0.5, alpha = 0.5, weights = w),
      ridge = glmnet_coef(X, y, lambda = 1, alpha = 0),
      weighted_ridge = glmnet_coef(X, y, lambda = 1, alpha = 0, weights = w),
      lasso_no_intercept = glmnet_coef(X, y, lambda = 0.1, intercept = FALSE),
      ridge_no_intercept = glmnet_coef(X, y, lambda = 1, alpha = 0, weights = w, intercept = FALSE)
    )
  }),
  enet = on_tables(c("base", "diabetes"), function(X, y, w) {
    fit <- enet(X, y, lambda = 5, normalize = FALSE)
    unname(predict(fit, s = 20, mode = "penalty", type = "coefficients", naive = TRUE)$coefficients)
  }),
  spca = on_tables("base", function(X, y, w) list(
    predictor = tight_spca(X, 2, para = c(10, 5), lambda = 2, type = "predictor", max.iter = 5000),
    Gram = tight_spca(covariance(X), 2, para = c(0.2, 0.1), lambda = 0.04, type = "Gram", max.iter = 5000),
    varnum = tight_spca(X, 2, para = c(3, 2), lambda = 0, sparse = "varnum", max.iter = 10)
  )),
  glassoFast = on_tables(c("base", "wine"), function(X, y, w) list(
    covariance = glassoFast(covariance(X), 0.1, thr = 1e-14)$wi,
    correlation = glassoFast(cor(X), 0.1, thr = 1e-14)$wi
  ))
)
by_function <- sapply(answers, toJSON, digits = I(13), auto_unbox = TRUE)
lines <- paste0('"', names(answers), '": ', by_function, collapse = ",\n")
writeLines(c("{", lines, "}"), paths[2])
