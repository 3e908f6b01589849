"""The Workers step: see who worked badly and why, and leave them out."""
