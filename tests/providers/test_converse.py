import pytest

from tests.providers.conversations import CLAUDE, RULES, assistant, check, exchange, found, reads, user

POINT = {"cachePoint": {"type": "default"}}
TOOL = {"toolSpec": {"name": "grep", "inputSchema": {"json": {"type": "object"}}}}
CALL = {"toolUseId": "tooluse_0123456789abcdef", "name": "grep"}
QUESTION = {"text": "Fix the billing test."}
RESULT = {"toolResult": {"toolUseId": CALL["toolUseId"], "content": [{"json": {"matches": 2}}]}}
FIRST = [user([QUESTION, POINT])]
SECOND = [user([QUESTION]), assistant([{"toolUse": CALL | {"input": {}}}]), user([RESULT, POINT])]


def converse(messages, answer=None, model=f"us.anthropic.{CLAUDE}-v1%3A0", **fields):
    body = {"messages": messages, "system": [{"text": RULES}], "toolConfig": {"tools": [TOOL]}} | fields
    return exchange(f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{model}/converse", body, answer)


def test_a_moving_cache_point_is_outside_the_key():
    run = check(converse(FIRST), converse(SECOND))
    assert (found(run), run.requests[0].model) == ([], CLAUDE)
    assert reads(run) == [0, run.requests[0].write_tokens]


def test_a_cache_point_that_opens_a_message_marks_the_one_before():
    run = check(converse([user([QUESTION]), user([POINT])]), converse(SECOND))
    assert reads(run)[1] > 0


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"system": [{"text": RULES}, POINT, {"text": "Plan first."}]}, ("system-changed", "system[2]")),
        ({"toolConfig": {"tools": [TOOL, {"toolSpec": {"name": "ls"}}]}}, ("tools-changed", "toolConfig.tools[1]")),
        (
            {"toolConfig": {"tools": [TOOL], "toolChoice": {"any": {}}}},
            ("params-changed", "toolConfig.toolChoice.auto"),
        ),
    ],
)
def test_a_change_is_named_by_its_field(change, finding):
    assert found(check(converse(FIRST), converse(SECOND, **change))) == [finding]


def test_a_fifth_cache_point_is_invalid():
    assert [error.rule for error in check(converse([user([QUESTION, POINT] * 5)])).errors] == ["invalid-breakpoint"]


def test_only_claude_is_known_to_need_cache_points():
    turns = [user([QUESTION])], [*SECOND[:2], user([RESULT])]
    assert [error.rule for error in check(*map(converse, turns)).errors] == ["no-breakpoint"]
    assert check(*(converse(turn, model="meta.llama3-70b-instruct-v1:0") for turn in turns)).passed


def test_a_streamed_answer_gives_usage_and_links_a_rewritten_conversation():
    events = [
        {"contentBlockIndex": 0, "delta": {"text": "Looking."}},
        {"contentBlockIndex": 1, "start": {"toolUse": CALL}},
        {"usage": {"inputTokens": 3, "cacheReadInputTokens": 3000, "cacheWriteInputTokens": 600}},
    ]
    run = check(converse(FIRST, events), converse([user([{"text": "Hi"}]), *SECOND[1:]]))
    assert (run.requests[0].reported.total, run.requests[0].reported.read) == (3603, 3000)
    assert found(run) == [("history-rewritten", "messages[0].content[0].text")]


@pytest.mark.parametrize(("kind", "format_"), [("image", "png"), ("document", "pdf"), ("document", "txt")])
def test_attached_data_is_compared(kind, format_):
    def attached(data):
        return user([QUESTION, {kind: {"format": format_, "source": {"bytes": data}}}, POINT])

    assert check(converse([attached("b25l")]), converse([attached("b25l"), *SECOND[1:]])).passed
    assert not check(converse([attached("b25l")]), converse([attached("dHdv"), *SECOND[1:]])).passed
