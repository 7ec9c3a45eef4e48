"""Choosing admission thresholds from stored evidence."""
