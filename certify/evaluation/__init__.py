"""From evidence to figures: clean metrics, certified rates, intervals and the report's model."""
