"""Scripts that are uploaded, and run in a job's image with an older Python's standard library."""
