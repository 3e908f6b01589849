"""The Workers dock: see who worked badly and why, and leave them out."""
