"""Attacks on detectors: the upper bound that a certificate is the lower bound of."""
