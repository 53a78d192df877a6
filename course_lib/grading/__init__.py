"""The grader. `mark.mark_file` marks one submission, and `grade.grade` adds a batch to the record of a term.

Coming in:   files, names, submission, collect, intake
Running:     mark and batch in the parent; session and wire between; child, shell and confine in the child
Kept:        record; with the instructor's adjustments it gives the rows
Going out:   rows, gradebook, pages
"""
