"""The objectness guard. It raises an alert where it sees an object that no output box explains."""
