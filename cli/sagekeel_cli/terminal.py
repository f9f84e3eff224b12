"""Messages for a person, on standard error."""

import sys

from sagekeel.lint.findings import printable


def tell(message: str) -> None:
    """Print `message` so that no file's text in it can control the terminal."""
    lines = map(printable, message.split("\n"))
    print("sagekeel:", "\n".join(lines), file=sys.stderr)
