"""The mathematics of the course, one model to a file."""
