# glmnet's answers to the problems that make.py writes: Rscript glmnet.R PROBLEMS ANSWERS
suppressMessages(library(glmnet))
files <- commandArgs(trailingOnly = TRUE)
data <- jsonlite::fromJSON(files[1])
X <- data$X
y <- data$y
lams <- c(0.2, 0.05, 0.01)
glmnet.control(epsnr = 1e-14, mxitnr = 1000, fdev = 0, devmax = 1)

fit <- function(...) {
  path <- glmnet(..., thresh = 1e-22, maxit = 1e8)
  coefs <- coef(path)
  coefs <- if (is.list(coefs)) simplify2array(lapply(coefs, as.matrix)) else as.matrix(coefs)
  list(lams = path$lambda, coef = unname(coefs), deviance = deviance(path))
}

cv <- cv.glmnet(X, y$binomial, family = "binomial", lambda = 0.3 * 0.7^(0:11),
                foldid = rep(1:5, 10), thresh = 1e-22)
answers <- list(
  version = format(packageVersion("glmnet")),
  binomial = fit(X, y$binomial, family = "binomial", lambda = lams),
  elastic_net = fit(X, y$binomial, family = "binomial", lambda = lams, alpha = 0.4,
                    weights = data$weights),
  factors = fit(X, y$binomial, family = "binomial", lambda = lams, penalty.factor = 0:4),
  limits = fit(X, y$binomial, family = "binomial", lambda = lams, lower.limits = -0.3,
               upper.limits = 0.5),
  poisson = fit(X, y$poisson, family = "poisson", lambda = lams, offset = data$offset),
  multinomial = fit(X, y$multinomial, family = "multinomial", lambda = lams,
                    type.multinomial = "grouped"),
  mgaussian = fit(X, data$several, family = "mgaussian", lambda = lams),
  visits = fit(data$visits$X, data$visits$y, family = "poisson", lambda = c(0.5, 0.05, 0.001)),
  colon = fit(data$colon$X, data$colon$y, family = "binomial", lambda = c(0.2, 0.05, 0.01)),
  lam_max = glmnet(X, y$binomial, family = "binomial")$lambda[1],
  cv = list(lams = cv$lambda, mean = cv$cvm, lam_min = cv$lambda.min, lam_1se = cv$lambda.1se)
)
jsonlite::write_json(answers, files[2], digits = 12, auto_unbox = TRUE)
