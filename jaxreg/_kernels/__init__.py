"""The kernels of GAS-PCA."""
