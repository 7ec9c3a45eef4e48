"""Attacks on detectors. They bound robustness from above, as certificates do from below."""
