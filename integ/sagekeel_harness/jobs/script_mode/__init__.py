"""Script mode without AWS's images: starts a training script, or serves an inference script.

These are programs that run beside the user's code. That may be in an image with Python 3.10, so
they use no newer syntax, and import nothing of sagekeel but a copy of its launcher.
"""
