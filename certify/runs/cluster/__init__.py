"""Distributing a run over a Ray cluster."""
