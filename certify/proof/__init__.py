"""What is guaranteed. Plain NumPy: no torch and no I/O. The argument is in docs/proof.md."""
