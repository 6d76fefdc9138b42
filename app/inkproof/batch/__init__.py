"""Bulk enrollment and verification through a running service."""
