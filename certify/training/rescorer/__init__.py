"""Training the rescorer on labelled images."""
