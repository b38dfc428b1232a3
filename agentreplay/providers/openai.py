"""What OpenAI's two APIs share. Gateways put other vendors' models behind both, and each keeps its own cache policy."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any, ClassVar

from msgspec import Struct, structs

from agentreplay.core.model.call import Usage
from agentreplay.core.model.policy import Entries
from agentreplay.core.model.prompt import NOTHING, Model, Prompt, Purpose, Tier
from agentreplay.http import jsontext
from agentreplay.http.body import Body
from agentreplay.providers import markers, tokens
from agentreplay.providers import openai_blocks as blocks
from agentreplay.providers.anthropic_blocks import marker_ttl
from agentreplay.providers.models import UNKNOWN_OTHER
from agentreplay.providers.reader import Chain, Head, Part, Reader, objects, params, text_block, token_count

# Seconds. For the earlier models these are the longest that an entry may live, as the hit rate is an upper bound.
_LIFETIMES = {"30m": 1800, "12h": 43_200, "in_memory": 3600, "in-memory": 3600, "24h": 86_400}
_HEAD_FIELDS = (
    "tools",
    "functions",
    "instructions",
    "prompt",
    "tool_choice",
    "parallel_tool_calls",
    "prompt_cache_key",
    "service_tier",
    "thinking",
)


class Dialogue(Struct, frozen=True):
    """The messages of a request. Those that open it with instructions belong to the head."""

    opening: tuple[bytes, ...]
    history: Chain


class OpenAIReader(Reader):
    unknown_model = UNKNOWN_OTHER
    setting_fields: ClassVar[tuple[str, ...]]
    """The fields that `_settings` reads."""

    @abstractmethod
    def _settings(self, body: Body) -> tuple[dict[str, Any], dict[str, Any]]:
        """The output format, and the settings for reasoning and verbosity, by their names in this API."""

    def _read_message(self, message: Any) -> Iterable[Part]:
        return blocks.read_message(message)

    def _dialogue(self, model: Model, messages: Sequence[bytes]) -> Dialogue:
        opening = tuple(takewhile(self._instructs, messages))
        return Dialogue(opening, self._follow(model, messages[len(opening) :], self._start(model, len(opening))))

    def _instructs(self, message: bytes) -> bool:
        return all(part.block.role in ("system", "developer", "") for part in self._message_parts(message))

    def _prompt(self, model: Model, body: Body, dialogue: Dialogue, max_output: Any) -> Prompt:
        key = model, dialogue.opening, *map(body.raw, _HEAD_FIELDS + self.setting_fields)
        if key not in self._heads:
            self._heads[key] = self._read_head(model, body, dialogue.opening)
        head, options = self._heads[key], body.get("prompt_cache_options", {})
        anywhere = model.cache.entries is Entries.AT_EVERY_TOKEN
        return head.prompt(
            dialogue.history,
            markers.read(head, dialogue.history, marker_ttl(body.get("cache_control"))),
            {},
            markers_only=options.get("mode") == "explicit",
            lifetime=_LIFETIMES.get(body.get("prompt_cache_retention") if anywhere else options.get("ttl")),
            purpose=Purpose.PREWARM if options.get("prewarm") else Purpose.ANSWER,
            max_output=int(max_output or 0),
        )

    def _read_head(self, model: Model, body: Body, opening: Sequence[bytes]) -> Head:
        field = "functions" if body.get("functions") else "tools"
        tools = [(tool, blocks.read_tool(tool, f"{field}[{at}]")) for at, tool in objects(body.get(field))]
        schema, effort = self._settings(body)
        choice = body.get("tool_choice", "auto")
        forces_tool = choice not in ("auto", "none") and (choice == "required" or choice["type"] != "allowed_tools")
        routing = {
            "prompt_cache_key": body.get("prompt_cache_key"),
            "service_tier": None if (tier := body.get("service_tier")) in ("auto", "default") else tier,
        }
        steering = {"tool_choice": choice, "parallel_tool_calls": body.get("parallel_tool_calls", True)}

        # What is known to be in the key, by the tier that it loses. A change to the rest is only a warning.
        keyed: dict[Tier, dict[str, Any]] = {}
        if model.vendor == "anthropic":
            keyed = {Tier.SYSTEM: schema, Tier.MESSAGES: steering | {"thinking": body.get("thinking")}}
        elif model.vendor == "openai":
            keyed = {
                Tier.TOOLS: {} if model.cache.entries is Entries.AT_EVERY_TOKEN else routing,
                Tier.SYSTEM: schema | effort,
            }
            steering["tool_choice"] = choice if forces_tool else "auto"  # `none` and `allowed_tools` are safe
        before, after = markers.tool_tokens(model, offered=bool(tools), forced=forces_tool)
        parts = [
            params(Tier.TOOLS, **keyed.get(Tier.TOOLS, {})),
            *(part for tool, part in tools if not tool.get("defer_loading")),
            params(Tier.SYSTEM, **keyed.get(Tier.SYSTEM, {}), prompt=body.get("prompt")),
            *self._read_system(body.get("instructions"), opening),
            params(Tier.MESSAGES, after, **keyed.get(Tier.MESSAGES, {})),
        ]
        return Head(
            model=model,
            chain=self._build_head(model, parts),
            tool_names=frozenset(part.block.name for _, part in tools),
            disputed={name: jsontext.dumps(item) for name, item in (routing | steering | schema | effort).items()},
            overhead=before
            + sum(tokens.of_text(jsontext.dumps(item)) * model.density for item in schema.values() if item),
        )

    def _read_system(self, instructions: str | None, opening: Sequence[bytes]) -> Iterator[Part]:
        if instructions:
            yield Part(text_block(Tier.SYSTEM, instructions), "instructions")
        for at, message in enumerate(opening):
            for part in self._message_parts(message):
                block = NOTHING if part.block is NOTHING else structs.replace(part.block, tier=Tier.SYSTEM, role="")
                yield Part(block, f"{self.history_field}[{at}]{part.path}", part.ttl)


def output_format(value: Any) -> Any:
    """Plain text is the same as no format."""
    return None if value == {"type": "text"} else value


def usage(counts: dict[str, Any], total: str) -> Usage | None:
    """OpenAI's total includes the cached tokens."""
    if counts.get(total) is None:
        return None
    details = counts.get(f"{total}_details") or {}
    written = details.get("cache_write_tokens") or counts.get("cache_creation_input_tokens")  # LiteLLM's name
    return Usage(*map(token_count, (counts[total], details.get("cached_tokens"), written)))
