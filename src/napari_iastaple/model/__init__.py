"""The plain values that every other package passes around."""
