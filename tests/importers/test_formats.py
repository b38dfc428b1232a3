import bz2
import gzip
import json
import lzma
import zlib
from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agentreplay.core.errors import InputError
from agentreplay.http import streams
from agentreplay.importers import yamltext
from agentreplay.redaction import Redactor
from agentreplay.storage.cassettes import Cassette, dumps
from tests.importers.samples import BODY, EPOCH, FORMATS, REPLY, URL, entry, har, log, read, vcrpy, vcrpy_answering

SAVED = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank-lines": lambda text: f"\n \n{text}\n\n".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize("layout", FORMATS)
def test_every_format_gives_the_same_exchange_however_it_was_saved(layout, save):
    [exchange] = read(SAVED[save](FORMATS[layout]))
    assert (exchange.request.method, exchange.request.url, exchange.time) == ("POST", URL, EPOCH)
    assert list(exchange.request.body.parsed().items()) == list(BODY.items())
    assert (exchange.response.status, exchange.response.json) == (200, REPLY)


def test_only_allowed_headers_are_kept():
    assert read(vcrpy())[0].request.headers == {"anthropic-beta": "one,two"}


def test_a_log_may_leave_out_all_but_the_request():
    lines = [BODY, {"request": BODY}, {"request": BODY, "status": 529}, {"request": BODY, "response": REPLY}]
    bare, wrapped, refused, answered = read("\n\n".join(map(json.dumps, lines)))
    assert bare.request == wrapped.request
    assert (bare.request.url, bare.response, wrapped.response, wrapped.time) == ("", None, None, None)
    assert (refused.failed, refused.response.json, refused.place) == (True, None, "line 5")
    assert answered.response.status == 200


def test_other_traffic_in_a_log_is_passed_on_to_be_counted():
    assert len(read('{"log": "started"}\n' + log(request=None) + log())) == 3


def test_lone_surrogates_and_huge_integers_survive_a_log():
    body = {"messages": [{"content": "\ud83d"}], "seed": 10**40}
    assert read(json.dumps({"request": body}))[0].request.body.parsed() == body


@pytest.mark.parametrize("kind", ["text/event-stream", "application/vnd.amazon.eventstream"])
def test_a_stream_is_recognised_though_its_headers_were_redacted(kind):
    events = [{"event": "metadata", "data": REPLY}]
    cassette = vcrpy_answering(b"".join(streams.encode(kind, events)), **{"Content-Type": "REDACTED", "Date": "XXX"})
    [exchange] = read(cassette)
    assert (exchange.response.events, exchange.time) == (events, None)


@pytest.mark.parametrize("pack", [zlib.compress, bytes])
def test_a_body_is_read_whether_or_not_its_recorder_decompressed_it(pack):
    cassette = vcrpy_answering(pack(json.dumps(REPLY).encode()), **{"Content-Encoding": ["deflate"]})
    assert read(cassette)[0].response.json == REPLY


def test_har_entries_come_with_their_latency():
    late = entry(startedDateTime="2027-01-02T10:00:09Z", response={"status": 0})
    second, first = read(har(late, entry(timings={"dns": -1, "send": 20, "wait": 480, "receive": 9000})))
    assert (first.place, first.latency) == ("entry 2", 0.5)
    assert (second.response, second.failed) == (None, True)


def test_cassetters_unquoted_strings_stay_strings():
    assert yamltext.loads("- 2027-01-02\n- 1:30\n- =\n- 1e5\n- 007") == ["2027-01-02", "1:30", "=", "1e5", "007"]


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_yaml_gives_back_any_json_value(value):
    assert yamltext.loads(yaml.dump(value)) == value


@pytest.mark.parametrize(
    "time",
    [
        "2027-01-02T12:00:00+02:00",
        "2027-01-02 10:00:00",
        "2027-01-02 10:00:00 UTC",
        "2027-01-02 05:00:00 -0500",
        "2027-01-02t10:00:00.000000000z",
        "2027/01/02 10:00:00",
        "20270102100000",
        "Sat, 02 Jan 2027 10:00:00 GMT",
        EPOCH,
        EPOCH * 1000,
        EPOCH * 10**9,
        f"{EPOCH}.0",
    ],
)
def test_spellings_of_one_time(time):
    assert read(log(time=time))[0].time == EPOCH


@pytest.mark.parametrize(
    ("time", "cause"), [("01/02/2027 10:00", "is ambiguous"), ("2 Jan 2027 10:00 PM", "is not"), ("soon", "is not")]
)
def test_a_time_is_never_guessed(time, cause):
    with pytest.raises(InputError, match=f"sample, line 2: the time '{time}' {cause}"):
        read(log() + log(time=time))


@pytest.mark.parametrize("save", SAVED)
def test_our_own_cassette_is_read_too(save):
    [logged] = read(log())
    [exchange] = read(SAVED[save](dumps(Cassette("test", datetime.now(UTC), [logged]), Redactor(()))))
    assert (exchange.request.body.parsed(), exchange.response.json) == (BODY, REPLY)


def test_a_vcrpy_cassette_needs_no_version_line():
    assert len(read(vcrpy().partition("version: 1")[0])) == 1
