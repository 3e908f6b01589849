"""The titles of the pages, which the dock needs before anything else has loaded."""

DATA, FUSE, WORKERS, REVIEW, RESULTS = "Data", "Fuse", "Workers", "Review", "Results"
TASKS = "Tasks"
"""A page beside the steps."""
