"""Reading and replacing the files that agentreplay keeps."""

import os
from pathlib import Path
from threading import get_native_id

from agentreplay.core.errors import InputError

MAX_BYTES = 256 * 2**20


def read(path: Path, name: str) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{name}: the file is larger than the limit of {MAX_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None


def replace(path: Path, text: str) -> None:
    """Whatever happens, the path holds either its old content or all of the new."""
    partial = path.with_name(f".{os.getpid()}-{get_native_id()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(text.encode(errors="backslashreplace"))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} could not be written: {error.strerror}") from None
