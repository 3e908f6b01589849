"""Handing out tasks in rounds, after the paper's Algorithm 1."""
