"""The Data step: the image, the annotations and a draft."""
