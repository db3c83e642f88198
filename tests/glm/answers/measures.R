# cv.glmnet's curves of AUC and of error rates: Rscript measures.R PROBLEMS ANSWERS
suppressMessages(library(glmnet))
files <- commandArgs(trailingOnly = TRUE)
data <- jsonlite::fromJSON(files[1])
lams <- 0.4 * 0.7^(0:11)

curve <- function(measure) {
  cv.glmnet(data$X, data$y, family = "binomial", type.measure = measure, lambda = lams,
            foldid = data$folds + 1, control = list(thresh = 1e-22, fdev = 0))$cvm
}

answers <- list(lams = lams, auc = curve("auc"), error = curve("class"))
jsonlite::write_json(answers, files[2], digits = 12, auto_unbox = TRUE)
