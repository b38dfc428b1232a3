"""The file tools, confined to one folder."""

import re
from pathlib import Path


class ToolError(Exception):
    """Its message goes to the model, which can try something else."""


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._seen: dict[str, str] = {}

    def paths(self) -> list[str]:
        """Sorted, because the file system's own order differs between machines."""
        names = (path.relative_to(self.root).as_posix() for path in self.root.rglob("*") if path.is_file())
        return sorted(name for name in names if "/." not in f"/{name}")

    def take_changes(self) -> list[str]:
        """The files that are no longer as the agent last saw them. Each change is reported once."""
        changed = [path for path, text in self._seen.items() if not self._at(path).exists() or self._text(path) != text]
        for path in changed:
            del self._seen[path]
        return changed

    def list_files(self) -> str:
        return "\n".join(self.paths())

    def read_file(self, path: str) -> str:
        self._seen[path] = self._text(path)
        return self._seen[path]

    def search(self, pattern: str) -> str:
        matches = [
            f"{path}:{number}: {line}"
            for path in self.paths()
            for number, line in enumerate(self._text(path).splitlines(), start=1)
            if re.search(pattern, line)
        ]
        return "\n".join(matches) or "No line matches."

    def edit_file(self, path: str, old: str, new: str) -> str:
        text = self._text(path)
        if text.count(old) != 1:
            raise ToolError(f"The passage occurs {text.count(old)} times in {path}.")
        return self.write_file(path, text.replace(old, new))

    def write_file(self, path: str, text: str) -> str:
        self._at(path).parent.mkdir(parents=True, exist_ok=True)
        self._at(path).write_text(text, encoding="utf-8")
        self._seen[path] = text
        return f"Wrote {path}."

    def move_file(self, path: str, to: str) -> str:
        if self._at(to).exists():
            raise ToolError(f"{to} already exists.")
        self._at(to).parent.mkdir(parents=True, exist_ok=True)
        self._at(path).rename(self._at(to))
        self._seen.pop(path, None)
        return f"Moved {path} to {to}."

    def delete_file(self, path: str) -> str:
        self._at(path).unlink()
        self._seen.pop(path, None)
        return f"Deleted {path}."

    def _text(self, path: str) -> str:
        return self._at(path).read_text(encoding="utf-8", errors="replace")

    def _at(self, path: str) -> Path:
        place = (self.root / path).resolve()
        if not place.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the project.")
        return place
