"""The report, its outputs, and the checks made on it."""
