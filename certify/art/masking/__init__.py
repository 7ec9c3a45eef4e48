"""Sliding-mask defences for classifiers, and their certificates."""
