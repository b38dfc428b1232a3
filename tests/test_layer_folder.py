"""However tests come to share and part with layers, each reads back what was last saved for it."""

import random

import pytest

from agentreplay.core.model.verdict import Tokens
from agentreplay.core.snapshot import Snapshot, StoredLayer
from agentreplay.storage.layers import LayerFolder


def snapshot(system, tools="read"):
    layers = [
        StoredLayer(name, "global", f"- {name}[0]\n  | {text}") for name, text in (("tools", tools), ("system", system))
    ]
    return Snapshot(test="t.py::test", baseline=Tokens(), conversations={"main": layers})


class Project:
    def __init__(self, root):
        self.root, self.layers = root, root / "__snapshots__/_layers"

    def place(self, test):
        return self.root / f"folder{test % 3}/__snapshots__/test_a/test{test}.prompt"

    def save(self, snapshots):
        """Returns the files that are new or changed."""
        before = self.files()
        LayerFolder(self.layers).save({self.place(test): each for test, each in snapshots.items()})
        return [path for path, data in self.files().items() if before.get(path) != data]

    def load(self, test):
        return LayerFolder(self.layers).load(self.place(test))

    def files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*.prompt")}


@pytest.mark.parametrize("seed", range(5))
def test_any_series_of_partial_updates_keeps_every_snapshot_and_stores_each_text_once(tmp_path, seed):
    project, chance, expected = Project(tmp_path), random.Random(seed), {}
    for _ in range(15):
        texts = chance.sample("abcde", chance.choice((1, 1, 2)))
        fresh = {test: snapshot(chance.choice(texts)) for test in chance.sample(range(8), chance.randint(1, 8))}
        project.save(fresh)
        expected |= fresh
        assert {test: project.load(test) for test in expected} == expected
        distinct = {layer.text for each in expected.values() for layer in each.conversations["main"]}
        assert len(list(project.layers.iterdir())) == len(distinct)


def test_an_edit_changes_one_file_however_the_tests_differ_otherwise(tmp_path):
    project = Project(tmp_path)
    project.save({test: snapshot("careful", tools=test) for test in range(9)})
    [changed] = project.save({test: snapshot("thorough", tools=test) for test in range(9)})
    assert changed.parent == project.layers


def test_a_layer_is_kept_for_a_snapshot_that_cannot_be_read(tmp_path):
    project = Project(tmp_path)
    project.save(dict.fromkeys(range(9), snapshot("careful")))
    sound = project.place(0).read_text()
    project.place(0).write_text(f"<<<<<<< HEAD\n{sound}")
    project.save(dict.fromkeys(range(1, 9), snapshot("thorough")))
    project.place(0).write_text(sound)
    assert (project.load(0), project.load(1)) == (snapshot("careful"), snapshot("thorough"))


def test_a_layer_with_a_merge_conflict_is_mended_in_place(tmp_path):
    project = Project(tmp_path)
    project.save(dict.fromkeys(range(3), snapshot("careful")))
    [layer] = project.layers.glob("system-*")
    layer.write_text(layer.read_text().replace("  |", "<<<<<<< HEAD\n  |"))
    assert project.save({0: snapshot("thorough")}) == [layer]
    assert project.load(1) == snapshot("thorough")
