"""A segmentation that nobody disputes: its cells stay as they are, and are ranked for review."""
