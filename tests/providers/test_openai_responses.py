import pytest

from tests.providers.conversations import FIRST, RULES, SECOND, check, exchange, found, reads, user

URL = "https://api.openai.com/v1/responses"
CALL = {"type": "function_call", "id": "fc_1", "status": "completed", "call_id": "c1", "name": "ls", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "billing.py"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"}
ANSWER = {"id": "resp_1", "output": [REASONING, CALL]}
STREAM = [
    {"type": "response.created", "response": {"id": "resp_1", "output": []}},
    {"type": "response.output_item.done", "item": CALL},
]


def respond(items, answer=None, url=URL, **fields):
    return exchange(url, {"model": "gpt-5.6", "instructions": RULES, "input": items} | fields, answer)


@pytest.mark.parametrize("answer", [ANSWER, STREAM])
def test_a_chained_request_is_the_same_prompt_as_one_sent_whole(answer):
    first = respond(FIRST[0]["content"], answer)
    chained = check(first, respond([OUTPUT], previous_response_id="resp_1"))
    whole = check(first, respond([*FIRST, CALL | {"id": None, "status": None}, OUTPUT]))
    assert (found(chained), chained.requests) == ([], whole.requests)
    assert reads(chained)[1] == chained.requests[0].write_tokens > 0


def test_a_conversation_id_carries_the_history():
    run = check(respond(FIRST, ANSWER, conversation="conv_1"), respond([OUTPUT], conversation={"id": "conv_1"}))
    assert (found(run), run.requests[1].parent) == ([], 1)


def test_instructions_are_not_inherited_but_an_opening_developer_message_is():
    second = respond([OUTPUT], previous_response_id="resp_1", instructions=None)
    assert [finding.path for finding in check(respond(FIRST, ANSWER), second).findings] == ["instructions"]
    opening = respond([{"role": "developer", "content": RULES}, *FIRST], ANSWER, instructions=None)
    assert found(check(opening, second)) == []


def test_a_chain_whose_start_was_not_seen_is_reported():
    assert found(check(respond([OUTPUT], previous_response_id="resp_0"))) == [("unreadable-request", None)]


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"reasoning": {"effort": "high"}}, "reasoning.effort"),
        ({"text": {"verbosity": "low"}}, "text.verbosity"),
        ({"prompt_cache_key": "other"}, "prompt_cache_key"),
        ({"service_tier": "flex"}, "service_tier"),
    ],
)
def test_parameters_in_the_key(change, path):
    assert found(check(respond(FIRST), respond(SECOND, **change))) == [("params-changed", path)]


def test_deferred_and_appended_tools_keep_the_cache():
    tool = {"type": "function", "name": "deploy"}
    appended = {"type": "additional_tools", "role": "developer", "tools": [tool]}
    run = check(respond(FIRST), respond([*SECOND, appended], tools=[tool | {"defer_loading": True}]))
    assert found(run) == []
    assert reads(run)[1] > 0


def test_compaction_is_no_turn_and_may_replace_the_history():
    summary = {"type": "compaction", "id": "cmp_1", "encrypted_content": "abc"}
    run = check(
        respond(FIRST), respond(SECOND), respond(SECOND, url=f"{URL}/compact"), respond([summary, user("Next.")])
    )
    assert (len(run.requests), run.skipped) == (3, 1)
    assert not any(error.rule in ("history-rewritten", "cold-fork") for error in run.errors)


def test_usage_that_adds_up_the_servers_searches_is_not_taken_for_the_prompts_size():
    answer = {"output": [{"type": "web_search_call", "id": "ws_1"}], "usage": {"input_tokens": 9000}}
    [request] = check(respond(FIRST, answer)).requests
    assert (request.reported.total, request.estimated) == (9000, True)
