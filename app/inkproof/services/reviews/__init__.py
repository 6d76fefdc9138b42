"""The review queue, verdicts and cases."""
