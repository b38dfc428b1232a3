"""The benchmark's agent: a 20 kB system prompt, 30 tools, and about 2 kB more on each turn."""

import base64
import random

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprst" for vowel in ("a", "e", "ou", "in", "ar")]
MARK = {"cache_control": {"type": "ephemeral"}}


def prose(seed: object, size: int) -> str:
    choose = random.Random(str(seed)).choices
    lines = (" ".join("".join(choose(SYLLABLES, k=2)) for _ in range(13)) for _ in range(size // 70 + 1))
    return "\n".join(lines)[:size]


SYSTEM = [{"type": "text", "text": prose("system", 20_000)} | MARK]
TOOLS = [
    {
        "name": f"tool_{n}",
        "description": prose(n, 280),
        "input_schema": {
            "type": "object",
            "properties": {name: {"type": "string", "description": prose(name, 70)} for name in ("path", "query")},
            "required": ["path"],
        },
    }
    for n in range(30)
]


def results(turns: int, variant: str) -> list[object]:
    """Made before the timing starts."""
    if variant == "images":
        data = (base64.b64encode(random.Random(turn).randbytes(500_000)).decode() for turn in range(turns))
        return [[{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": d}}] for d in data]
    return [prose(f"result {turn}", 1750) for turn in range(turns)]


def converse(client, outputs: list[object], variant: str) -> None:
    agents = 20 if variant == "subagents" else 1
    histories = [[{"role": "user", "content": f"Start on part {n}."}] for n in range(agents)]
    for turn, output in enumerate(outputs):
        history = histories[turn % agents]
        request = {"model": "claude-sonnet-4-6", "max_tokens": 64, "system": SYSTEM, "tools": TOOLS}
        if variant == "marker" and turn:
            request["messages"] = [*history[:-1], {"role": "user", "content": [history[-1]["content"][0] | MARK]}]
        else:
            request |= {"messages": history} | MARK
        if variant == "stream":
            with client.messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(**request)
        result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": output}
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
