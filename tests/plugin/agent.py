"""The agent under test in the plugin's stories. Each story's project gets a copy."""

import sys

import anthropic

# The HTTP client that this release of the SDK is on.
httpx = sys.modules["httpx" if anthropic.__version__.startswith("0.") else "httpx2"]

RULES = "You are a careful coding agent.\n" + "".join(
    f"Rule {n}: read a file before you change it.\n" for n in range(120)
)
SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["path"],
}
TOOLS = [
    {"name": name, "description": f"The {name} tool.", "input_schema": SCHEMA} for name in ("read", "edit", "grep")
]
MODEL = "claude-sonnet-4-6"


def text(words, cached=False):
    return {"type": "text", "text": words} | ({"cache_control": {"type": "ephemeral"}} if cached else {})


class Agent:
    model = MODEL

    def __init__(self, client=None):
        self.client = client or anthropic.Anthropic()
        self.messages = []

    def system(self):
        return [text(RULES, cached=True)]

    def tools(self):
        return TOOLS

    def result(self, call):
        return "A line of the file.\n" * 40

    def request(self, *extra, **changes):
        return {
            "model": self.model,
            "max_tokens": 100,
            "system": self.system(),
            "tools": self.tools(),
            "messages": [*self.messages, *extra],
            "cache_control": {"type": "ephemeral"},
        } | changes

    def call(self, request):
        return self.client.messages.create(**request)

    def absorb(self, reply):
        """Returns whether the model wants another turn."""
        self.messages.append({"role": "assistant", "content": reply.content})
        calls = [block for block in reply.content if block.type == "tool_use"]
        if calls:
            results = [{"type": "tool_result", "tool_use_id": call.id, "content": self.result(call)} for call in calls]
            self.messages.append({"role": "user", "content": results})
        return bool(calls)

    def run(self, task="fix the bug"):
        self.messages.append({"role": "user", "content": task})
        while self.absorb(reply := self.call(self.request())):
            pass
        return reply.content[0].text

    def aside(self, question, **changes):
        request = self.request({"role": "user", "content": f"{question}, without tools"}, **changes)
        return self.call(request).content[0].text

    def compact(self, **changes):
        summary = self.aside("Summarise the session", **changes)
        self.messages = [{"role": "user", "content": f"So far: {summary}"}]
