"""The objectness guard: an alert wherever something is seen that no output box explains."""
