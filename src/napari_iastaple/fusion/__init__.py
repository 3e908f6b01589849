"""The engine: votes and an image in, probabilities and cells out."""
