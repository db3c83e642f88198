"""Do `lasso_test` and `edge_test` keep their error rates?"""
