"""The training loop, the guard's training, and tuning."""
