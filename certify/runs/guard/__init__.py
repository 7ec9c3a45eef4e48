"""Training the objectness guard, and assessing it from evidence."""
