"""Reading and replacing the files that agentreplay keeps."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from threading import get_native_id

from agentreplay.core.errors import InputError

MAX_BYTES = 256 * 2**20
_PARTIAL = re.compile(r"\.\d+-\d+\.partial")
_ABANDONED = 60  # seconds after which no live process can still be writing a partial file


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


def clear_if_abandoned(path: Path) -> None:
    """Deletes the file if it is what `replace` leaves behind when its process is killed."""
    if _PARTIAL.fullmatch(path.name):
        with suppress(OSError):
            if not _is_running(int(path.name[1:].partition("-")[0])) or time.time() - path.stat().st_mtime > _ABANDONED:
                path.unlink()


def _is_running(process: int) -> bool:
    try:
        if os.name == "posix":  # on Windows this call would end the process
            os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    return True
