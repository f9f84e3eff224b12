"""Scripts that are uploaded, and run inside a job's image.

They use only the standard library, and nothing newer than Python 3.6.
"""
