"""Training the objectness guard, and setting its alert threshold."""
