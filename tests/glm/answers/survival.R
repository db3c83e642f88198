# glmnet's and survival's answers for the Cox model: Rscript survival.R PROBLEMS ANSWERS
suppressMessages({library(glmnet); library(survival)})
files <- commandArgs(trailingOnly = TRUE)
data <- jsonlite::fromJSON(files[1])
X <- data$X
distinct <- Surv(data$distinct[, 1], data$distinct[, 2])
tied <- Surv(data$tied[, 1] + 1, data$tied[, 2])  # glmnet refuses a time of 0.
w <- data$weights
lams <- c(0.2, 0.05, 0.01)
tight <- list(thresh = 1e-22, maxit = 1e8, epsnr = 1e-14, mxitnr = 1000, fdev = 0, devmax = 1)

path <- function(y, ...) {
  fit <- glmnet(X, y, family = "cox", cox.ties = "breslow", lambda = lams, control = tight, ...)
  list(coef = t(unname(as.matrix(coef(fit)))))
}

unpenalised <- function(y, w, o) {
  fit <- function(...) coxph(y ~ X + offset(o), weights = w, ties = "breslow", eps = 1e-11, ...)
  plain <- fit(robust = FALSE)
  stderr <- function(fit) sqrt(diag(fit$var))
  clustered <- coxph(y ~ X + offset(o), weights = w, ties = "breslow", eps = 1e-11,
                     cluster = (seq_along(w) - 1) %/% 5)
  list(coef = unname(coef(plain)), log_likelihood = plain$loglik[2], classical = stderr(plain),
       robust = stderr(fit(robust = TRUE)), cluster = stderr(clustered))
}

cv <- cv.glmnet(X, tied, family = "cox", cox.ties = "breslow", lambda = 0.3 * 0.7^(0:11),
                foldid = rep(1:5, 10), control = tight)
answers <- list(
  versions = c(format(packageVersion("glmnet")), format(packageVersion("survival"))),
  lams = lams,
  distinct = path(distinct),
  tied = path(tied),
  weighted = path(tied, weights = w, offset = data$offset),
  elastic_net = path(tied, alpha = 0.4, lower.limits = -0.3, upper.limits = 0.5),
  lam_max = glmnet(X, tied, family = "cox", cox.ties = "breslow")$lambda[1],
  coxph = list(distinct = unpenalised(distinct, rep(1, 50), rep(0, 50)),
               weighted = unpenalised(tied, w, data$offset)),
  cv = list(lams = cv$lambda, mean = cv$cvm, lam_min = cv$lambda.min, lam_1se = cv$lambda.1se)
)
jsonlite::write_json(answers, files[2], digits = 12, auto_unbox = TRUE)
