"""Verification of a document against one user, and the record that every document gets."""
