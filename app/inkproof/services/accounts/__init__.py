"""Accounts, signing rules and the verification of a document against an account."""
