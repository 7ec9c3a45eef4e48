"""Spreading a run over a Ray cluster."""
