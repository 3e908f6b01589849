"""A draft that nobody annotated: its cells stay as they are, and are ranked for review."""
