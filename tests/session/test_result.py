"""When an update rewrites a snapshot whose layers are the same."""

import pytest

from agentreplay.app.settings import Settings
from agentreplay.core.model.verdict import RequestResult, Run, Tokens
from agentreplay.core.snapshot import Snapshot
from agentreplay.session.result import SnapshotCheck
from agentreplay.storage import snapshots


@pytest.mark.parametrize(("read", "rewritten"), [(4890, True), (4910, False), (5090, False), (5110, True)])
def test_a_baseline_is_rewritten_once_the_hit_rate_moves_by_more_than_a_point(tmp_path, read, rewritten):
    path = tmp_path / "test.prompt"
    snapshots.save(path, Snapshot(test="t.py::test", baseline=Tokens(10_000, 5000, 0, 5000), conversations={}))
    check = SnapshotCheck(
        test="t.py::test",
        header="t.py::test",
        path=path,
        name=path.name,
        settings=Settings(),
        update=True,
        recording=False,
        probe="never",
    )
    request = RequestResult(
        number=1, conversation="main", total_tokens=10_000, read_tokens=read, write_tokens=0, possible_tokens=read
    )
    assert bool(check.compare(Run(name="test", requests=[request]), [], str).snapshot) == rewritten
