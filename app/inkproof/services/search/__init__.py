"""One-to-many search and duplicate detection."""
