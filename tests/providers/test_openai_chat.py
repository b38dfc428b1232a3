import pytest

from tests.providers.conversations import CLAUDE, FIRST, RULES, SECOND, assistant, check, exchange, found, reads, user

URL = "https://api.openai.com/v1/chat/completions"
TOOL = {"type": "function", "function": {"name": "grep", "parameters": {"type": "object"}}}
CALL = {"id": "call_0123456789abcdef", "type": "function", "function": {"name": "grep", "arguments": "{}"}}
MARKER = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def chat(messages, model="gpt-5", system=RULES, url=URL, answer=None, time=None, **fields):
    body = {"model": model, "messages": [{"role": "system", "content": system}, *messages]} | fields
    return exchange(url, body, answer, time)


def text(words, **marker):
    return [{"type": "text", "text": words} | marker]


@pytest.mark.parametrize(("model", "step"), [("gpt-4o-2024-11-20", 128), ("gpt-5.5", 2048), ("openai/gpt-5.6-sol", 1)])
@pytest.mark.parametrize("url", [URL, ""])
def test_an_append_only_conversation_is_cached_without_markers(model, step, url):
    run = check(chat(FIRST, model, url=url), chat(SECOND, model, url=url))
    cacheable = run.requests[0].total_tokens - 3
    assert (found(run), run.best_effort, reads(run)) == ([], True, [0, cacheable - cacheable % step])


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"system": RULES + "Plan first."}, ("system-changed", "messages[0].content[0].text")),
        ({"tools": [TOOL]}, ("tools-changed", "tools[0]")),
        ({"reasoning_effort": "low"}, ("params-changed", "reasoning_effort")),
        ({"response_format": {"type": "json_object"}}, ("params-changed", "response_format")),
        ({"prompt_cache_key": "b"}, ("uncertain-loss", "prompt_cache_key")),
        ({"tool_choice": "required"}, ("uncertain-loss", "tool_choice")),
    ],
)
def test_a_change_is_named_by_its_field(change, finding):
    assert found(check(chat(FIRST), chat(SECOND, **change))) == [finding]


def test_equivalent_spellings_and_safe_changes_keep_the_cache():
    respelled = [user(text(FIRST[0]["content"])), *SECOND[1:]]
    safe = {"tool_choice": "none", "response_format": {"type": "text"}, "service_tier": "auto", "temperature": 0}
    run = check(chat(FIRST, tools=[TOOL]), chat(respelled, tools=[TOOL], **safe))
    assert found(run) == []
    assert reads(run)[1] > 0


def test_an_edited_tool_result_is_found_at_its_own_index():
    def history(result):
        answer = {"role": "tool", "tool_call_id": CALL["id"], "content": result}
        return [*FIRST, assistant(None) | {"tool_calls": [CALL]}, answer, *SECOND[1:]]

    run = check(chat(history("40 matches")), chat([*history("cleared"), assistant("Done."), user("Thanks.")]))
    assert found(run) == [("history-rewritten", "messages[3].content")]


def test_only_later_models_need_a_marker_to_share_a_system_prompt():
    def two_questions(model, system):
        return check(*(chat([user(question)], model, system) for question in ("Why?", "How?")))

    assert reads(two_questions("gpt-5", RULES))[1] > 0
    assert found(two_questions("gpt-5.6", RULES)) == [("misplaced-breakpoint", "messages[0].content[0]")]
    assert reads(two_questions("gpt-5.6", text(RULES, **MARKER)))[1] > 0


def test_explicit_mode_caches_nothing_unmarked():
    run = check(*(chat(turn, "gpt-6", prompt_cache_options={"mode": "explicit"}) for turn in (FIRST, SECOND)))
    assert ([error.rule for error in run.errors], reads(run)) == (["no-breakpoint"], [0, 0])


@pytest.mark.parametrize(("pause", "rules"), [(1700, []), (1900, ["cache-expired"])])
def test_later_models_keep_an_entry_for_half_an_hour(pause, rules):
    run = check(chat(FIRST, "gpt-5.6", time=0), chat(SECOND, "gpt-5.6", time=pause))
    assert [finding.rule for finding in run.findings] == rules


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4.6", f"bedrock/us.anthropic.{CLAUDE}"])
def test_claude_behind_a_gateway_follows_claudes_rules(model):
    def marked(messages):
        return chat([*messages[:-1], user(text(messages[-1]["content"], cache_control={"type": "ephemeral"}))], model)

    run = check(marked(FIRST), marked(SECOND))
    assert (found(run), run.best_effort, run.requests[0].model) == ([], False, CLAUDE)
    assert reads(run)[1] == run.requests[0].write_tokens > 0
    assert [error.rule for error in check(chat(FIRST, model), chat(SECOND, model)).errors] == ["no-breakpoint"]


def test_another_vendors_model_fails_only_on_a_changed_prefix():
    model = "google/gemini-4-pro"
    assert check(chat(FIRST, model), chat(SECOND, model, reasoning_effort="low"), chat([user("New.")], model)).passed
    assert not check(chat(FIRST, model), chat(SECOND, model, tools=[TOOL])).passed


def test_an_azure_deployment_is_named_by_the_path_and_can_be_aliased():
    request = exchange("https://a.openai.azure.com/openai/deployments/prod/chat/completions", {"messages": FIRST})
    assert found(check(request)) == [("unknown-model", None)]
    assert check(request, models={"prod": "gpt-5.6"}).requests[0].model == "gpt-5.6"


def test_a_streamed_answer_gives_usage_and_links_a_rewritten_conversation():
    usage = {"prompt_tokens": 3100, "prompt_tokens_details": {"cached_tokens": 2048, "cache_write_tokens": 7}}
    chunks = [{"choices": [{"delta": {"content": piece}}]} for piece in ("The rounding is ", "wrong in two places.")]
    run = check(
        chat(FIRST, answer=[*chunks, {"choices": [], "usage": usage}, "[DONE]"]), chat([user("Hi"), *SECOND[1:]])
    )
    reported = run.requests[0].reported
    assert (reported.total, reported.read, reported.written, run.requests[1].parent) == (3100, 2048, 7, 1)


def test_image_data_is_not_counted_as_text_and_an_unknown_part_is_reported():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "Ab1/" * 100_000}}
    run = check(chat([user([image, {"type": "hologram"}])], system="Look."))
    assert run.requests[0].total_tokens < 2000
    assert found(run) == [("unknown-block", "messages[1].content[1]")]
