"""The Compare dock: any result against any reference."""
