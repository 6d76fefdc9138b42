"""Made-up writers, forgers, pens and paper."""
