"""Pages and figures about a job."""
