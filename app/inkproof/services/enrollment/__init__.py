"""Enrollment, templates and pending samples."""
