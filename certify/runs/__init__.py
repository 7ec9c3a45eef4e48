"""Producing evidence: planning, workers and the cluster."""
