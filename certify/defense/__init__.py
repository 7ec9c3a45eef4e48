"""What runs in production: views, admission, pruning and clustering."""
