"""The docks, and the workspace that they share."""
