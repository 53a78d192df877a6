"""The grader. `mark.mark_file` marks one submission, and `grade.grade` a whole class.

Coming in:   files, names, submission, collect
Running:     mark and batch in the parent; worker and wire between; child, shell and confine in the child
Going out:   rows, adjustments, gradebook, pages
"""
