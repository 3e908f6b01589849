"""The use cases that the command line and the docks share."""
