"""The rescorer: a second network that judges a view's box from the pixels of that view."""
