"""Decoding, geometry, preprocessing and quality metrics of images. No neural network runs here."""
