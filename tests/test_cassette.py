"""The cassette format and its redaction, on plain values."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentreplay.core.errors import InputError
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange, Request, Response
from agentreplay.redaction import Redactor
from agentreplay.storage import cassettes, files
from tests.core.requests import MARK, body, history, sent

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)

keys = st.sampled_from(["a", "b", "delta", "id", "items", "$lines", "$$lines", "$text", "$each", "$from", "$ref"])
texts = st.sampled_from(["", "a", "\ud83d", "\r\n\t\u2028", "line\n" * 50, "x" * 300]) | st.text('ab\n"\\é', max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**40) | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


def stored(exchanges, redactor=None):
    cassette = cassettes.Cassette("test", datetime(2027, 1, 2, tzinfo=UTC), exchanges)
    return cassettes.dumps(cassette, redactor or Redactor()).encode(errors="backslashreplace")


def loaded(data):
    return cassettes.from_document(json.loads(data), "cassette", Pieces()).exchanges


@quick
@given(st.lists(values, min_size=1, max_size=5), st.data())
def test_any_exchanges_come_back_as_they_went_in(pool, data):
    some = st.sampled_from(pool)
    events = st.lists(st.fixed_dictionaries({"data": st.fixed_dictionaries({"delta": texts, "b": some})}), max_size=5)
    responses = st.builds(Response, st.just(200), json=st.lists(some, max_size=2)) | st.builds(
        Response, st.just(200), events=events
    )
    responses |= st.builds(Response, st.just(404), data=st.binary(max_size=5))
    bodies = st.fixed_dictionaries({"system": some, "messages": st.lists(some, max_size=6) | some})
    exchanges = [
        Exchange(
            request=Request("POST", "u", {}, Pieces().cut(json.dumps(value, separators=(",", ":")).encode())),
            response=response,
        )
        for value, response in data.draw(st.lists(st.tuples(bodies, responses), min_size=1, max_size=4))
    ]
    again = loaded(stored(exchanges))
    assert [repr((e.request.body.parsed(), e.response)) for e in again] == [
        repr((e.request.body.parsed(), e.response)) for e in exchanges
    ]


def moving_marker(messages):
    messages[-1]["content"][-1] |= MARK
    return messages


@pytest.mark.parametrize("change", [list, moving_marker, lambda messages: [{"n": len(messages)}, *messages[1:]]])
def test_a_cassette_grows_with_the_conversation_and_not_with_its_square(change):
    small, large = (len(stored([sent(body(change(history(n)))) for n in range(count)])) for count in (10, 40))
    assert large < 4.2 * small


def test_one_edited_word_is_one_line_of_diff():
    before, after = (
        stored([sent(body(history(n), system=f"{word}\n" + "Be careful.\n" * 50)) for n in range(3)])
        for word in ("One", "Two")
    )
    assert set(after.splitlines()) ^ set(before.splitlines()) == {b'"One",', b'"Two",'}


def test_nesting_past_the_limit_is_refused():
    with pytest.raises(InputError, match="nested more than"):
        Pieces().cut(b'{"messages":' + b"[" * 100_000 + b"]" * 100_000 + b"}")


@pytest.mark.parametrize("time", [b"NaN", b"Infinity", b"-1", b'"0"'])
def test_a_time_that_is_no_time_is_named(time):
    with pytest.raises(InputError, match=r"exchanges\[0\]\.time"):
        loaded(stored([sent(body(history(0)))]).replace(b'"time": 0.0', b'"time": ' + time))


def test_writers_at_once_leave_one_whole_file(tmp_path):
    texts = [str(n) * 200_000 for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: files.replace(tmp_path / "a.json", text), texts))
    assert [path.read_text() in texts for path in tmp_path.iterdir()] == [True]


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        cassettes.load(tmp_path / "a.json", "a.json", Pieces())
