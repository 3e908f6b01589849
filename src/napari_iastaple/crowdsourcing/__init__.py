"""Handing out tasks in rounds (the paper's Algorithm 1), and the folder that keeps them."""
