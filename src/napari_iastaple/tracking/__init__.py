"""Follows cells through a movie."""
