"""Judging a run: the policy, the gate and verification."""
