"""SPCA, SAS-PCA and GAS-PCA."""
