"""Anthropic's Messages API: direct, through a gateway, and on Bedrock InvokeModel, Vertex and Foundry."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from agentreplay.core.model.call import Reply
from agentreplay.core.model.prompt import Model, Problem, Prompt, Purpose, Tier
from agentreplay.http import jsontext
from agentreplay.http.body import Body
from agentreplay.http.exchange import Request, Response
from agentreplay.providers import anthropic_blocks as blocks
from agentreplay.providers import markers, tokens
from agentreplay.providers.anthropic_replies import AnthropicBuilder
from agentreplay.providers.reader import Chain, Head, Part, Reader, Threads, objects, params, split_usage

_MODEL_IN_PATH = re.compile(r"/models?/(.+?)(?:/invoke(?:-with-response-stream)?|:(?:streamR|r)awPredict)$")
_FORMAT_TOKENS = 145  # hidden instructions that come with an output schema
_THINKING_TOKENS = 28
_HEAD_FIELDS = (
    "tools",
    "system",
    "tool_choice",
    "thinking",
    "output_config",
    "output_format",
    "container",
    "mcp_servers",
)
_DISPUTED_FIELDS = ("speed", "inference_geo", "context_management")
_OLDER = re.compile(r"claude-(?:3|\w+-4)")  # thinking is off unless it is asked for


class _Thread(Struct, frozen=True):
    fields: dict[str, bytes | list[bytes]]
    history: Chain


class AnthropicReader(Reader):
    name = "anthropic.messages"
    builder = AnthropicBuilder()

    @classmethod
    def recognises(cls, path: str, body: Body) -> bool:
        if not isinstance(body.fields.get("messages"), list):
            return False
        if found := _MODEL_IN_PATH.search(path):
            return "anthropic_version" in body and found[1] != "count-tokens"
        return "model" in body and (not path or path.rstrip("/").endswith("/messages"))

    def prompt(self, request: Request, threads: Threads) -> Prompt | None:
        if (rebuilt := self._rebuild(request, threads)) is None:
            return None
        model, body, history = rebuilt
        key = model, blocks.CITATIONS in history.traits, *map(body.raw, _HEAD_FIELDS + _DISPUTED_FIELDS)
        if key not in self._heads:
            self._heads[key] = self._read_head(model, body, citations=blocks.CITATIONS in history.traits)
        head = self._heads[key]

        # A deferred tool is outside the prefix until the history refers to it.
        loaded = {name: tool for name, tool in head.deferred.items() if blocks.REFERENCE + name in history.traits}
        betas = [*request.headers.get("anthropic-beta", "").split(","), *body.get("anthropic_beta", ())]
        max_tokens = body.get("max_tokens")
        return head.prompt(
            history,
            markers.read(head, history, blocks.marker_ttl(body.get("cache_control"))),
            {f"deferred tool `{name}`": tool for name, tool in loaded.items()}
            | {"anthropic-beta": ",".join(sorted({beta.strip() for beta in betas} - {""}))}
            | blocks.images(history),
            purpose=Purpose.PREWARM
            if max_tokens == 0
            else Purpose.COMPACT
            if body.get("compaction")
            else Purpose.ANSWER,
            max_output=int(max_tokens or 0),
        )

    def reply(self, request: Request, response: Response, threads: Threads) -> Reply:
        message = self.builder.whole_of(response)
        if not isinstance(message, dict):
            return Reply()
        parts = list(blocks.read_message({"role": "assistant", "content": message.get("content") or []}))
        assert isinstance(request.body, Body)
        if request.body.get("thread") and (rebuilt := self._rebuild(request, threads)):
            model, body, history = rebuilt
            held = self._extend(Chain(history.end, history.count, (), history.traits), parts, model)
            threads[str(message.get("id"))] = _Thread({name: body.raw(name) for name in ("tools", "system")}, held)

        usage = message.get("usage") or {}
        edits = [*((message.get("context_management") or {}).get("applied_edits") or ())]
        edits += [
            edit for _, edit in objects(message.get("input_transformations")) if "dropped" in edit.get("type", "")
        ]
        server_tools = any(
            str(block.get("type")).endswith("_tool_result") for _, block in objects(message.get("content"))
        )
        return Reply(
            id=str(message.get("id", "")),
            blocks=tuple(part.block for part in parts),
            usage=split_usage(usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
            single_pass=not (server_tools or edits or len(usage.get("iterations") or ()) > 1),
            server_edit=", ".join(sorted({str(edit.get("type")) for edit in edits})),
        )

    def _read_message(self, message: Any) -> Iterable[Part]:
        return blocks.read_message(message)

    def _rebuild(self, request: Request, threads: Threads) -> tuple[Model, Body, Chain] | None:
        """The request as if it were sent whole, with what a thread keeps on the server put back."""
        body, start = request.body, None
        assert isinstance(body, Body)
        if (thread := body.get("thread")) and thread.get("type") == "continue":
            held = threads.get(thread.get("previous_message_id"))
            if held is None:
                return None
            body, start = Body(body.fields | held.fields), held.history
        in_path = _MODEL_IN_PATH.search(request.path)
        model = self._model(in_path[1] if in_path else str(body.get("model")))
        return model, body, self._follow(model, body.items("messages"), start)

    def _read_head(self, model: Model, body: Body, *, citations: bool) -> Head:
        tools = _read_tools(body.raw("tools"))
        deferred = [part for tool, part in tools if tool.get("defer_loading")]
        # Web tools are switched on in the system text, so the other tools' entry outlives a change to them.
        loaded = sorted(
            (item for item in tools if not item[0].get("defer_loading")),
            key=lambda item: str(item[0].get("type")).startswith(("web_search", "web_fetch")),
        )
        config, thinking = body.get("output_config", {}), body.get("thinking", {})
        choice = {"type": "auto", "disable_parallel_tool_use": False} | body.get("tool_choice", {})
        container, schema = body.get("container"), config.get("format") or body.get("output_format")
        before, after = markers.tool_tokens(model, offered=bool(loaded), forced=choice["type"] in ("any", "tool"))
        parts = [
            params(
                Tier.TOOLS, mcp_servers=[[s.get("name"), s.get("url")] for _, s in objects(body.get("mcp_servers"))]
            ),
            *(part for _, part in loaded),
            params(
                Tier.SYSTEM,
                citations=citations,
                container={"skills": container.get("skills") if isinstance(container, dict) else None},
                output_config={"format": schema},
            ),
            *_read_system(body.raw("system")),
            params(
                Tier.MESSAGES,
                after,
                tool_choice=dict(sorted(choice.items())),
                thinking={
                    "type": thinking.get("type", "disabled" if _OLDER.match(model.name) else "adaptive"),
                    "budget_tokens": thinking.get("budget_tokens"),
                },
            ),
        ]
        default_effort = "medium" if model.name in ("claude-opus-5-5", "claude-haiku-5-5") else "high"
        return Head(
            model=model,
            chain=self._build_head(model, parts),
            tool_names=frozenset(part.block.name for _, part in tools),
            deferred={part.block.name: part.block.content for part in deferred},
            problems=tuple(Problem(part.path, "a deferred tool cannot take a marker") for part in deferred if part.ttl),
            disputed={name: jsontext.dumps(body.get(name)) for name in _DISPUTED_FIELDS}
            | {"output_config.effort": str(config.get("effort") or default_effort)}
            | {"output_config.task_budget": jsontext.dumps(config.get("task_budget"))}
            | {"thinking.display": jsontext.dumps(thinking.get("display"))},
            overhead=before
            + (_FORMAT_TOKENS + tokens.of_text(jsontext.dumps(schema)) * model.density if schema else 0)
            + (_THINKING_TOKENS if thinking.get("type") == "enabled" else 0),
        )


@lru_cache(maxsize=64)  # a suite's tests mostly send the same ones
def _read_tools(piece: bytes) -> list[tuple[dict[str, Any], Part]]:
    return [(tool, blocks.read_tool(tool, f"tools[{at}]")) for at, tool in objects(jsontext.loads(piece))]


@lru_cache(maxsize=64)
def _read_system(piece: bytes) -> list[Part]:
    system = jsontext.loads(piece) or []
    values = list(enumerate(blocks.as_blocks(system)))
    # The API removes Claude Code's attribution block, but only as the first entry of an array.
    if system and isinstance(system, list) and system[0].get("text", "").startswith("x-anthropic-billing-header:"):
        del values[0]
    return [blocks.read_block(value, Tier.SYSTEM, "", f"system[{at}]") for at, value in values]
