"""The Fuse dock: choose the input, run, and watch the estimate settle."""
