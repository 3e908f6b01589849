"""Correcting cells, and the queue of doubtful ones."""
