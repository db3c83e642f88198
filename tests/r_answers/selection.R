# glmnet with an excluded column, and on unequal folds. Run it by `python -m tests.r_answers`.
suppressMessages({ library(glmnet); library(jsonlite) })
paths <- commandArgs(trailingOnly = TRUE)

table <- unname(as.matrix(read.table(file.path(paths[1], "base.txt"))))
X <- table[, -1]
y <- table[, 1]
weights <- (seq_along(y) - 1) %% 4
folds <- rep(1:3, c(5, 10, 35))
glmnet.control(thresh = 1e-24, maxit = 1e8)

cv <- cv.glmnet(X, y, lambda = c(1, 0.1, 0.01), foldid = folds, weights = weights)
excluded <- glmnet(X, y, lambda = 0.1, penalty.factor = c(0, 2, Inf, 3, Inf))
answers <- list(
  version = as.character(packageVersion("glmnet")),
  excluded = as.numeric(coef(excluded)),
  cvm = cv$cvm
)
writeLines(toJSON(answers, digits = I(13), auto_unbox = TRUE), paths[2])
