import json

import litellm
from agent import MODEL
from review import INSTRUCTIONS, QUESTIONS, URL, read

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "read", "description": read.__doc__, "parameters": SCHEMA}}]


def review(**options):
    messages = [{"role": "system", "content": INSTRUCTIONS}]
    options |= {"api_base": URL, "api_key": "dummy", "tools": TOOLS, "max_tokens": 1024}

    def ask():
        messages.append(litellm.completion(f"anthropic/{MODEL}", messages, **options).choices[0].message)
        return messages[-1]

    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        while calls := ask().tool_calls:
            for call in calls:
                result = read(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        assert messages[-1].content.startswith("Reviewed")


def test_stock():
    review()


def test_system_marked():
    review(cache_control_injection_points=[{"location": "message", "role": "system"}])


def test_both_marked():
    points = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
    review(cache_control_injection_points=points)
