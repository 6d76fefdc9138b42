"""Measures error rates on datasets, and calibrates bundles."""
