"""The mathematics of the course: one module or package for each model that a lesson imports."""
