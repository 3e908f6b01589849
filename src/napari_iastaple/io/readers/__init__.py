"""One reader for each annotation format. Each has `read(content, reading)`."""
