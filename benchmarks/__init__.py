"""`make bench`: speed figures as ratios within one run, on synthetic signatures."""
