"""The Fuse step: choose the method, and watch the estimate settle."""
