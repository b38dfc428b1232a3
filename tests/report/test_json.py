import json
import re

import pytest

from agentreplay.core.errors import InputError
from agentreplay.core.model.verdict import Run, Verdict
from agentreplay.report import render
from agentreplay.report.json import parse
from tests.report.samples import hostile, mixed, run


def report(verdict):
    return json.loads(render("json", verdict))


def test_the_fixed_fields():
    document = report(Verdict(runs=[run(broken=True)]))
    (first,) = document["runs"]
    assert document.items() >= {"format": 1, "passed": False, "hit_rate": 4500 / 26000}.items()
    assert first.items() >= {"passed": False, "hit_rate": 4500 / 26000, "ceiling": 18000 / 26000}.items()
    assert first["requests"][1].items() >= {"number": 2, "read_tokens": 1500, "write_tokens": 4500}.items()
    assert first["findings"][0].items() >= {"request": 2, "source": "myagent/prompt.py:18"}.items()


def test_nothing_measured_is_null():
    document = report(Verdict(runs=[Run(name="t")]))
    assert [document["hit_rate"], document["runs"][0]["hit_rate"], document["runs"][0]["ceiling"]] == [None] * 3


@pytest.mark.parametrize("verdict", [Verdict(partial=True), mixed(), hostile()])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_round_trip(verdict, encoding):
    assert parse(render("json", verdict).replace("\n", "\r\n").encode(encoding), "r.json") == verdict


def test_a_run_that_says_it_failed_stays_failed():
    document = report(Verdict(runs=[run()]))
    document["runs"][0]["passed"] = False
    assert not parse(json.dumps(document).encode(), "r.json").passed


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"format": 1', '"format": 2', "upgrade agentreplay"),
        ('"format": 1,', "", "`format`"),
        ('"passed": true', '"passed": false', "`$.passed` is false"),
        ('"runs"', '"tests"', "`runs`"),
        ('"total_tokens": 5000', '"total_tokens": -1', "$.runs[0].requests[0].total_tokens"),
        ('"mode": "replayed"', '"mode": 3', "$.runs[0].mode"),
        ('"partial": false}', "", "line 1 column"),
    ],
)
def test_a_damaged_report_is_refused_with_its_name_and_the_place(old, new, expected):
    damaged = json.dumps(report(Verdict(runs=[run()]))).replace(old, new, 1)
    with pytest.raises(InputError, match=rf"^r\.json: .*{re.escape(expected)}"):
        parse(damaged.encode(), "r.json")


@pytest.mark.parametrize("data", [b"", b"[]", b"\xff\x00\xfe", b"[" * 5000, b'{"\\ud800": 1}'], ids=range(5))
def test_other_files_are_refused(data):
    with pytest.raises(InputError, match=r"^r\.json: "):
        parse(data, "r.json")
