"""Running over a dataset: the evidence, and what is measured from it."""
