"""The dock, and the workspace behind it."""
