"""The Review dock: the queue of doubtful cells, and the tools that correct them."""
