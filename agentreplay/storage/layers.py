"""The folder that holds each of a project's distinct layers once.

A file keeps its name when its text is edited, so that an edit is one diff to review, however many tests send it.
"""

from __future__ import annotations

import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from agentreplay.core.errors import InputError
from agentreplay.core.snapshot import Snapshot, StoredLayer
from agentreplay.storage import snapshots
from agentreplay.storage.snapshots import LINK, NewerFormat

_KEEPING = 4  # tests that must take an edit for each one that keeps the old text, if the file is to be edited in place
_NO_TESTS = re.compile(r"\..*|node_modules|site-packages|__pycache__")


class LayerFolder:
    """`show` names a file for messages."""

    def __init__(self, path: Path, show: Callable[[Path], str] = str) -> None:
        self.path, self._show = path, show
        self._texts: dict[str, str] = {}

    def load(self, path: Path) -> Snapshot:
        """A test's snapshot, with the text of each layer."""
        return _with_texts(snapshots.load(path, self._show(path)), self._resolved)

    def save(self, fresh: Mapping[Path, Snapshot]) -> None:
        """Writes these tests' snapshots. Another test's link may change, and the text that it leads to never does."""
        linked, fixed = self._users()
        fixed_names = {name for path, names in fixed.items() if path not in fresh for name in names}
        stored = self._readable(fixed_names)
        kept = {
            path: _with_texts(snapshot, lambda layer: stored.get(_link(layer), layer.text))
            for path, snapshot in linked.items()
            if path not in fresh and any(_links(snapshot))
        }
        names = _names(kept | dict(fresh), linked, stored, fixed_names)
        for text, name in names.items():
            if name not in stored:
                snapshots.save_layer(self.path / name, text)
        for path, snapshot in (kept | dict(fresh)).items():
            new = _with_texts(snapshot, lambda layer: LINK + names[layer.text] if _is_filed(layer) else layer.text)
            if new != linked.get(path):
                snapshots.save(path, new)
        for text, name in names.items():  # last, since until now other tests may have linked to the old text
            if stored.get(name, text) != text:
                snapshots.save_layer(self.path / name, text)
        self._texts.clear()
        self.clear_unused({name for snapshot in linked.values() for name in _links(snapshot)})

    def clear_unused(self, among: set[str] | None = None) -> None:
        """Deletes the files that no snapshot links to."""
        linked, fixed = self._users()
        used = set[str]().union(*map(_links, linked.values()), *fixed.values())
        for path in self.path.glob("*.prompt"):
            if path.name not in used and (among is None or path.name in among):
                with suppress(OSError):
                    path.unlink()

    def _resolved(self, layer: StoredLayer) -> str:
        return self._text(name) if (name := _link(layer)) else layer.text

    def _text(self, name: str) -> str:
        if name not in self._texts:
            self._texts[name] = snapshots.load_layer(self.path / name, self._show(self.path / name))
        return self._texts[name]

    def _readable(self, fixed: set[str]) -> dict[str, str]:
        """The texts by file. One from a newer release is added to `fixed`, and a damaged one may be written anew."""
        for path in sorted(self.path.glob("*.prompt")):
            try:
                self._text(path.name)
            except InputError as error:
                fixed.update([path.name] if isinstance(error, NewerFormat) else [])
        return dict(self._texts)

    def _users(self) -> tuple[dict[Path, Snapshot], dict[Path, list[str]]]:
        """The snapshots that link here. Of one that cannot be read, only the names that it mentions."""
        linked, fixed = {}, {}
        for path in self._test_files():
            try:
                linked[path] = snapshots.load(path, "")
            except InputError:
                with suppress(OSError):
                    fixed[path] = re.findall(r"[\w.-]+\.prompt", path.read_text(errors="replace"))
        return linked, fixed

    def _test_files(self) -> Iterator[Path]:
        """In and below the folder's project, but for a project within that has such a folder of its own."""
        top, own = self.path.parents[1], Path(*self.path.parts[-2:])
        seen: set[Path] = set()
        for name, folders, _ in os.walk(top, followlinks=True):
            if (real := (folder := Path(name)).resolve()) in seen:
                folders.clear()
            seen.add(real)
            if own.parts[0] in folders:
                if folder != top and (folder / own).is_dir():
                    folders.clear()
                    continue
                yield from (path for path in (folder / own.parent).glob("*/*.prompt") if path.parent != self.path)
            folders[:] = [each for each in folders if not _NO_TESTS.fullmatch(each) and each != own.parts[0]]


def _names(
    wanted: Mapping[Path, Snapshot], linked: Mapping[Path, Snapshot], stored: Mapping[str, str], fixed: set[str]
) -> dict[str, str]:
    """A file for each text. A file goes to the text that most of its tests now send, so that few links change."""
    titles: dict[str, str] = {}
    votes = Counter({(text, name): 0 for name, text in stored.items()})
    for path, snapshot in wanted.items():
        old = dict(_slots(linked[path])) if path in linked else {}
        for slot, layer in _slots(snapshot):
            if _is_filed(layer):
                titles.setdefault(layer.text, layer.name)
                if slot in old and (name := _link(old[slot])):
                    votes[layer.text, name] += _KEEPING if stored.get(name) == layer.text else 1
    names: dict[str, str] = {}
    taken: set[str] = set()
    for text, name in sorted(votes, key=lambda pair: (-votes[pair], stored.get(pair[1]) != pair[0], pair[1])):
        if (
            text in titles
            and text not in names
            and name not in taken
            and (name not in fixed or stored.get(name) == text)
        ):
            names[text] = name
            taken.add(name)
    taken |= {*stored, *fixed}
    for text in sorted(titles.keys() - names.keys()):
        names[text] = _new_name(titles[text], text, taken)
        taken.add(names[text])
    return names


def _new_name(title: str, text: str, taken: set[str]) -> str:
    """From the text, so that branches which add the same layer agree, and those which add different ones merge."""
    stem, checksum = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:40] or "layer", zlib.crc32(text.encode())
    while (name := f"{stem}-{checksum:08x}.prompt") in taken:
        checksum += 1
    return name


def _slots(snapshot: Snapshot) -> Iterator[tuple[tuple[str, str], StoredLayer]]:
    return (((name, layer.name), layer) for name, layers in snapshot.conversations.items() for layer in layers)


def _with_texts(snapshot: Snapshot, text: Callable[[StoredLayer], str]) -> Snapshot:
    conversations = {
        name: [StoredLayer(layer.name, layer.scope, text(layer)) for layer in layers]
        for name, layers in snapshot.conversations.items()
    }
    return structs.replace(snapshot, conversations=conversations)


def _link(layer: StoredLayer) -> str:
    return layer.text.removeprefix(LINK) if layer.text.startswith(LINK) else ""


def _links(snapshot: Snapshot) -> Iterator[str]:
    return filter(None, (_link(layer) for _, layer in _slots(snapshot)))


def _is_filed(layer: StoredLayer) -> bool:
    """A session layer has no text, and a link that leads to nothing readable stays as it is."""
    return layer.scope != "session" and not _link(layer)
