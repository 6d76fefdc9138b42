"""The monitoring report: volumes, scores and review outcomes by week and capture channel."""
