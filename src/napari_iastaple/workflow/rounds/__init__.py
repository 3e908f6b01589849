"""A crowd job in a folder: its rounds going out to the platforms, and their answers coming back."""
