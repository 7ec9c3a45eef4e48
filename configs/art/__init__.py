"""The training recipes that ship with patchcert."""
