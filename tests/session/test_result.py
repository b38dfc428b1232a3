"""When an update rewrites a snapshot whose layers are the same."""

import pytest

from agentreplay.core.model.verdict import RequestResult, Run, Tokens
from agentreplay.core.snapshot import Snapshot
from agentreplay.session.result import PendingResult
from agentreplay.session.snapshot_check import SnapshotCheck
from agentreplay.storage import snapshots
from agentreplay.storage.layers import LayerFolder


@pytest.mark.parametrize(("read", "rewritten"), [(4890, True), (4910, False), (5090, False), (5110, True)])
def test_a_baseline_is_rewritten_once_the_hit_rate_moves_by_more_than_a_point(tmp_path, read, rewritten):
    path = tmp_path / "test.prompt"
    snapshots.save(path, Snapshot(test="t.py::test", baseline=Tokens(10_000, 5000, 0, 5000), conversations={}))
    check = SnapshotCheck(
        header="t.py::test",
        path=path,
        layers=LayerFolder(tmp_path),
        max_drop=2,
        update=True,
        recording=False,
        probe="never",
    )
    request = RequestResult(
        number=1, conversation="main", total_tokens=10_000, read_tokens=read, write_tokens=0, possible_tokens=read
    )
    check.compare(result := PendingResult(test="test", run=Run(name="test", requests=[request])), [], str)
    assert bool(result.snapshot) == rewritten
