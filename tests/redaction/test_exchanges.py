"""Whole exchanges: histories, streams and bodies that are not JSON."""

import json
from xml.etree import ElementTree

import pytest

from agentreplay.core.model.call import Allowance, Fork
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange, Request, Response
from agentreplay.redaction import Redactor

HEX = "a1b2c3d4" * 3


def exchange(body=b"", url="https://a.invalid/", **fields):
    return Exchange(request=Request("POST", url, {}, Pieces().cut(body) or body), **fields)


def answered(**fields):
    [cleaned] = Redactor().exchanges([exchange(response=Response(200, **fields))])
    return cleaned.response


def test_a_secret_that_is_named_late_is_removed_from_the_whole_history():
    messages = ["postgres\u00e9", f"try {HEX}", f"API_KEY={HEX}\nDB_PASSWORD=postgres"]
    sent = [exchange(json.dumps({"messages": messages[:n]}).encode()) for n in (2, 3)]
    first, second = (each.request.body.items("messages") for each in Redactor().exchanges(sent))
    assert first == [rb'"postgres\u00e9"', b'"try <secret-1>"']
    assert second == [*first, rb'"API_KEY=<secret-1>\nDB_PASSWORD=<secret-2>"']


def test_every_part_of_an_exchange_is_cleaned_in_a_copy():
    sent = exchange(
        b'{"password": "postgres"}',
        f"https://a.invalid/?key={HEX}",
        response=Response(302, {"location": f"/{HEX}"}, json=[HEX]),
        fork=Fork(HEX),
        allowances=(Allowance("rule", HEX),),
    )
    [cleaned] = Redactor().exchanges([sent])
    assert repr(cleaned) == repr(sent).replace(HEX, "<secret-1>").replace("postgres", "<secret-2>")


def test_forms_and_xml_keep_their_structure():
    [form] = Redactor().exchanges([exchange(b"client_secret=made%2Fup1&scope=a&refresh_token=abc")])
    assert form.request.body == b"client_secret=<secret-1>&scope=a&refresh_token=<secret-2>"
    xml = answered(data="<a><SessionToken>made/up+t0ken</SessionToken><b>é</b></a>".encode()).data
    assert [child.text for child in ElementTree.fromstring(xml)] == ["<secret-1>", "é"]
    assert answered(data=xml).data == xml


def test_binary_data_is_kept():
    assert answered(data=bytes(range(256))).data == bytes(range(256))


STREAMS = {
    "anthropic": lambda n, piece: {"index": n, "delta": {"type": "input_json_delta", "partial_json": piece}},
    "thinking": lambda n, piece: {"index": n, "delta": {"type": "thinking_delta", "thinking": piece}},
    "chat": lambda n, piece: {"choices": [{"delta": {"tool_calls": [{"index": n, "function": {"arguments": piece}}]}}]},
    "responses": lambda n, piece: {"type": "response.output_text.delta", "output_index": n, "delta": piece},
    "converse": lambda n, piece: {"contentBlockIndex": n, "delta": {"toolUse": {"input": piece}}},
    "gemini": lambda n, piece: {"candidates": [{"index": n, "content": {"parts": [{"text": piece}]}}]},
}


@pytest.mark.parametrize("size", [1, 2, 7, 19])
@pytest.mark.parametrize("event", STREAMS.values(), ids=STREAMS)
def test_interleaved_texts_are_cleaned_wherever_they_are_cut(event, size):
    def tool_input(secret):
        return json.dumps({"content": f'API_KEY="{secret}"\nPASSWORD=settings.PASSWORD\n'})

    texts = [tool_input(HEX), tool_input(HEX[::-1])]
    events = [
        {"data": event(n, text[at : at + size])} for at in range(0, len(texts[0]), size) for n, text in enumerate(texts)
    ]
    cleaned = answered(events=events).events
    for n in range(2):
        before, after = json.dumps({"data": event(n, "@")}).split('"@"')
        pieces = [json.loads(json.dumps(each).removeprefix(before).removesuffix(after)) for each in cleaned[n::2]]
        assert "".join(pieces) == tool_input(f"<secret-{n + 1}>")


def test_a_stream_sent_as_one_array_is_joined_up_too():
    chunks = [STREAMS["gemini"](0, piece) for piece in ("API_K", f"EY={HEX[:9]}", HEX[9:])]
    assert answered(json=chunks).json == [STREAMS["gemini"](0, piece) for piece in ("API_K", "EY=<secret-1>", "")]
