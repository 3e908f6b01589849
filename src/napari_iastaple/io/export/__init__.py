"""Finished cells, written for the programs that users open next."""
