"""The systems of the two papers, for comparison. The service imports none of them."""
