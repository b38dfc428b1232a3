"""The session that every recipe runs: 24 questions, each answered after reading one file of about 1,000 tokens."""

import os

from agent import RULES

URL = os.environ["STANDIN_URL"]
INSTRUCTIONS = RULES * 2
QUESTIONS = [f"Review file {number}." for number in range(1, 25)]


def read(path: str) -> str:
    """Read a file."""
    return "".join(f"File {path}, line {line}: return the total of the order.\n" for line in range(80))
