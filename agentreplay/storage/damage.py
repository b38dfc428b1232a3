"""What Git can leave in place of a file, named so that nobody has to guess it from a syntax error."""

import re

from agentreplay.core.errors import InputError

_LFS_POINTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*version https://git-lfs\.")
_CONFLICT = re.compile(rb"^(?:\xef\xbb\xbf)?<{7}(?: |\r?$)", re.MULTILINE)


def diagnose(data: bytes, name: str, first_line: int = 1) -> None:
    """Raise InputError for a Git LFS pointer or an unresolved merge.

    Ask only about data that could not be read: a sound recording of a coding agent may quote conflict markers.
    """
    if _LFS_POINTER.match(data):
        raise InputError(f"{name}: this is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if conflict := _CONFLICT.search(data):
        line = first_line + data.count(b"\n", 0, conflict.start())
        raise InputError(f"{name}, line {line}: merge-conflict markers; resolve the conflict by keeping one side")
