"""The stored form of a run: its record, the store, the byte layout and migrations."""
