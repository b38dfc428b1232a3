"""`check` on logs as people hold them: out of order, rotated, cut, or without some of their bodies."""

import gzip
import json
import random
import re
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import Path

import pytest
import yaml

from agentreplay.app.check import check_files
from agentreplay.app.settings import Settings
from tests.core.requests import MARK, RULES, body, history, text, tool_round, user
from tests.importers.samples import EPOCH, URL, har

BREAK = "system-changed"
UNREADABLE = re.compile("unreadable-request")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def conversation(breaks_at=None, *, turns=5, step=5, first=0):
    records = []
    for turn in range(turns):
        broken = breaks_at is not None and turn >= breaks_at
        request = body(history(turn, f"Task {first}.", first), system=[text(RULES + "Be brief." * broken) | MARK])
        response = {"id": f"msg_{first + turn}", "content": tool_round(first + turn)[0]["content"]}
        records.append({"time": EPOCH + turn * step, "url": URL, "request": request, "response": response})
    return records


def thread(breaks_at):
    return [
        {
            "url": "https://api.openai.com/v1/responses",
            "request": {"model": "gpt-5", "instructions": RULES + "Be brief." * (turn >= breaks_at)}
            | {"input": f"Step {turn}. " * 200, "previous_response_id": f"resp_{turn - 1}" if turn else None},
            "response": {
                "id": f"resp_{turn}",
                "output": [{"type": "message", "role": "assistant", "content": f"Step {turn} is done."}],
            },
        }
        for turn in range(4)
    ]


def without(records, *keys):
    return [{key: value for key, value in record.items() if key not in keys} for record in records]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def as_har(records):
    def entry(record):
        sent = record["request"]
        posted = {"postData": {"text": sent if isinstance(sent, str) else json.dumps(sent)}} if sent else {}
        return {
            "startedDateTime": record.get("time"),
            "request": {"method": record.get("method", "POST"), "url": record["url"]} | posted,
            "response": {"status": record.get("status", 200), "content": {"text": json.dumps(record.get("response"))}},
        }

    return har(*map(entry, records)).encode()


def as_vcrpy(records):
    def interaction(record):
        sent, date = record["request"], format_datetime(datetime.fromtimestamp(record.get("time", EPOCH), UTC))
        return {
            "request": {"method": record.get("method", "POST"), "uri": record["url"]}
            | {"body": json.dumps(sent) if isinstance(sent, dict) else sent},
            "response": {"status": {"code": record.get("status", 200)}, "headers": {"Date": [date]}}
            | {"body": {"string": json.dumps(record.get("response"))}},
        }

    return yaml.dump({"interactions": list(map(interaction, records)), "version": 1}).encode()


LAYOUTS = {"log": lines, "array": lambda records: json.dumps(records).encode(), "har": as_har, "vcrpy": as_vcrpy}


def checked(files, *paths):
    for name, data in files.items():
        Path(name).write_bytes(data)
    return check_files(paths or ["."], Settings())


def run_of(data):
    [run] = checked({"sample": data}, "sample").runs
    return run


def errors(run):
    return [(finding.rule, finding.request) for finding in run.errors]


def faults(run):
    return [finding.message for finding in run.errors if finding.rule == "file-unusable"]


def orders(records):
    yield records
    yield records[::-1]
    for seed in range(8):
        yield random.Random(seed).sample(records, len(records))


TIMES = {
    "exact": lambda records: records,
    "coarse": lambda records: [record | {"time": record["time"] // 15 * 15} for record in records],
    "equal": lambda records: [record | {"time": EPOCH} for record in records],
    "some": lambda records: [r if at % 2 else without([r], "time")[0] for at, r in enumerate(records)],
    "none": lambda records: without(records, "time"),
    "bare": lambda records: [record["request"] for record in records],
}


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("breaks_at", [None, 1, 3, 4])
def test_any_order_of_lines_gets_the_verdict_of_the_time_order(times, breaks_at):
    for records in orders(TIMES[times](conversation(breaks_at))):
        assert errors(run_of(lines(records))) == ([(BREAK, breaks_at + 1)] if breaks_at else [])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_put_in_order(layout):
    assert errors(run_of(LAYOUTS[layout](conversation(3)[::-1]))) == [(BREAK, 4)]


def test_the_dates_of_responses_do_not_reorder_a_cassette():
    records = conversation(3)
    records[3]["time"] -= 60  # another server's clock
    assert errors(run_of(as_vcrpy(records))) == [(BREAK, 4)]


def test_a_finding_names_the_line_of_its_request():
    assert run_of(lines(conversation(3)[::-1])).errors[0].notes[-1] == "request 4 is at line 2"


def test_a_thread_without_times_is_followed_in_any_order():
    for records in orders(thread(2)):
        assert errors(run_of(lines(records))) == [(BREAK, 3)]


def test_a_moving_marker_does_not_hide_the_order():
    requests = [record["request"] for record in conversation(1, turns=3)]
    for request in requests:
        del request["cache_control"]
        request["messages"][-1]["content"][-1] |= MARK
    for shuffled in orders(requests):
        assert errors(run_of(lines(shuffled))) == [(BREAK, 2)]


def test_a_shorter_history_that_comes_later_stays_there():
    requests = [body(history(2)), body(history(3)), body([user("Start afresh.")]), body(history(3)[:1] + tool_round(2))]
    run = run_of(lines(requests))
    sizes = [run_of(lines([request])).tokens.total for request in requests]
    assert [request.total_tokens for request in run.requests] == pytest.approx(sizes, abs=10)


@pytest.mark.parametrize("undated", [0, 1, 2])
def test_a_missing_time_opens_no_gap_for_a_break_to_hide_in(undated):
    records = conversation(2, turns=3, step=200)
    del records[undated]["time"]
    for shuffled in orders(records):
        assert errors(run_of(lines(shuffled))) == [(BREAK, 3)]


@pytest.mark.parametrize(
    ("oldest", "older", "live"),
    [
        ("a.log.10.gz", "a.log.2", "a.log"),
        ("a.jsonl.2027-01-01", "a.jsonl.2027-01-02", "a.jsonl"),
        ("a.log-20270101.gz", "a.log-20270102", "a.log"),
        ("a-2027-01-01T10-00-00.000.ndjson", "a-2027-01-02T10-00-00.000.ndjson", "a.ndjson"),
        ("a.2.log", "a.1.log", "a.log"),
        ("a.2.jsonl", "a.1.jsonl", "a.jsonl"),
    ],
)
@pytest.mark.parametrize("times", ["exact", "bare"])
def test_a_rotated_log_is_one_run(oldest, older, live, times):
    records = TIMES[times](conversation(3))
    pack = gzip.compress if oldest.endswith(".gz") else bytes
    files = {live: lines(records[3:]), oldest: pack(lines(records[:2])), older: lines(records[2:3])}
    for paths in ([], files, [".", f"./{live}"]):
        [run] = checked(files, *paths).runs
        assert (run.name, len(run.requests), errors(run)) == (f"{live}*", 5, [(BREAK, 4)])
        assert run.errors[0].notes[-1] == f"request 4 is at {live}, line 1"


def test_numbered_logs_that_are_no_rotation_stay_apart():
    assert len(checked({f"run-{n}.jsonl": lines(conversation()) for n in (1, 2)}).runs) == 2


@pytest.mark.parametrize(
    "other",
    [
        b"",
        b"[2027-01-02 10:00:00] INFO started: {'model': 'x'}\n\xff\nTraceback (most recent call last):\n",
        b'{"time": "10:00", "request": "GET /v1/messages", "status": "ok"}\n',
        b'{"request": {"method": "GET", "uri": "/"}, "status": 200}\n{"requ',
        b'{"event": "usage", "model": "x", "messages": 3, "input": 120}\nplain text\n',
    ],
)
def test_an_application_s_own_log_is_passed_over(other):
    verdict = checked({"app.log": other, "gateway.jsonl": lines(conversation())})
    assert (verdict.passed, verdict.notices) == (True, ["passed over 1 file with no recording inside"])


def test_a_log_that_was_just_rotated_may_be_empty_even_if_named():
    files = {"a.log": b"", "a.log.1": lines(conversation())}
    verdict = checked(files, *files)
    assert (verdict.passed, verdict.notices) == (True, ["passed over 1 file with no recording inside"])
    assert faults(checked({}, "a.log").runs[0]) == ["a.log: not a cassette, a HAR file or a request log"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-99],
        lambda data: data[99:],
        lambda data: data[: data.index(b'"model"') + 20],
        lambda data: b"INFO " + data,
        lambda data: lines([{"log": data.decode(), "stream": "stdout"}] * 2),
        lambda data: data.decode().encode("utf-16"),
        lambda data: gzip.compress(data)[:30],
        lambda data: b"version https://git-lfs.github.com/spec/v1\n",
    ],
)
def test_a_damaged_request_log_is_never_passed_over(damage):
    [run] = checked({"gateway.log": damage(lines(conversation(turns=1)))}).runs
    assert faults(run)[0].startswith("gateway.log")


def test_requests_are_found_however_late_they_start():
    assert errors(run_of(b'{"event": "idle"}\n' * 2000 + lines(conversation(3)))) == [(BREAK, 4)]


def test_a_line_cut_anywhere_is_named_and_the_others_are_judged():
    short = lines([{"request": {"model": "m", "messages": [user("日本 }")], "stream": True}}])
    for at in range(1, len(short) - 1):
        for data, line in (
            (short[at:] + lines(conversation(1, turns=2)), 1),
            (lines(conversation(1, turns=2)) + short[:at], 3),
        ):
            run = run_of(data)
            assert faults(run)[0].startswith(f"sample, line {line}: cut"), at
            assert errors(run)[1:] == [(BREAK, 2)]


def test_the_hole_left_by_copytruncate_is_named():
    run = run_of(bytes(5000) + lines(conversation(1)))
    assert faults(run)[0].startswith("sample, line 1: cut")
    assert errors(run)[1:] == [(BREAK, 2)]


def test_a_cut_gzip_file_keeps_its_findings():
    run = run_of(gzip.compress(lines(conversation(1)))[:-40])
    assert "truncated" in faults(run)[0]
    assert errors(run)[1:] == [(BREAK, 2)]


def test_of_many_faults_the_first_and_the_last_are_shown():
    found = faults(run_of(lines(conversation()) + b"oops\n" * 50 + b'{"requ'))
    assert found[5:] == ["sample: 45 more records could not be read", "sample, line 56: cut: its end is missing"]


LOST = [None, '{"max_tokens": 100, "sys', "[REDACTED]", {"redacted": True}, {"model": "m", "messages": "[REDACTED]"}]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("url", [URL, "https://gateway.invalid/team/messages"])
@pytest.mark.parametrize("lost", LOST, ids=str)
def test_a_lost_body_is_reported_beside_the_other_findings(layout, url, lost):
    records = [record | {"url": url} for record in conversation(1, turns=3)]
    records[2]["request"] = lost
    run = run_of(LAYOUTS[layout](records))
    assert [finding.request for finding in run.findings if UNREADABLE.match(finding.rule)] == [3]
    assert (BREAK, 2) in errors(run)


@pytest.mark.parametrize(
    ("layout", "record"),
    [
        ("log", {"request": None}),
        ("log", {"model": "claude-sonnet-4-6", "max_tokens": 100}),
        ("log", {"url": URL, "response": {}}),
        ("log", {"url": "/other/messages", "request": None, "response": {"usage": {"input_tokens": 9}}}),
        ("har", {"url": "wss://api.openai.com/v1/responses", "method": "GET", "status": 101, "request": None}),
    ],
)
def test_other_signs_of_a_model_request_that_cannot_be_judged(layout, record):
    run = run_of(LAYOUTS[layout]([*TIMES["bare" if layout == "log" else "none"](conversation()), record]))
    assert [finding.request for finding in run.findings if UNREADABLE.match(finding.rule)] == [6]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "other",
    [
        {"url": "https://mail.invalid/v1/messages", "request": "to=a%40b.invalid&text=hello"},
        {"url": "https://sms.invalid/v1/messages", "request": {"to": "1", "text": "hello"}},
        {"url": "https://chat.invalid/channels/1/messages", "request": None},
        {"url": "https://chat.invalid/channels/1/messages", "request": '{"content": "hel'},
        {"url": "wss://chat.invalid/messages", "request": None, "method": "GET", "status": 101},
        {"url": URL, "request": None, "method": "GET"},
        {"url": URL, "request": None, "method": "OPTIONS", "status": 204},
        {"url": URL, "request": None, "status": 400},
        {"url": f"{URL}/count_tokens", "request": None},
    ],
    ids=str,
)
def test_other_traffic_raises_no_alarm(layout, other):
    run = run_of(LAYOUTS[layout]([*conversation(), other]))
    assert (run.findings, len(run.requests)) == ([], 5)


def test_a_form_whose_body_was_not_kept_raises_no_alarm():
    archive = json.loads(as_har([*conversation(), {"url": "https://mail.invalid/v1/messages", "request": None}]))
    archive["log"]["entries"][-1]["request"]["postData"] = {"mimeType": "multipart/form-data", "params": []}
    assert run_of(json.dumps(archive).encode()).findings == []


def test_one_undecodable_entry_hides_no_other():
    archive = json.loads(as_har(conversation(1)))
    archive["log"]["entries"][-1]["request"]["postData"] = {"text": "abcde", "encoding": "base64"}
    run = run_of(json.dumps(archive).encode())
    assert faults(run)[0].startswith("sample, entry 5: ")
    assert errors(run)[1:] == [(BREAK, 2)]
