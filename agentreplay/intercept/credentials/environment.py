"""Placeholders for the credentials in environment variables.

A key that is set is *replaced*, so that it cannot be spent. One that is unset is *lent* only to a test that has a
cassette, since a key makes live tests run and decides which provider an app picks.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from agentreplay.intercept.credentials.libraries import PLACEHOLDER
from agentreplay.intercept.raw import RawRequest

_FOUNDRY_URL, _FOUNDRY_RESOURCE = "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"
# What a client needs in order to start, by the URL that it calls. A cassette replays whatever their values are.
_NEEDED = {
    r"/anthropic/v1/messages": ("ANTHROPIC_FOUNDRY_API_KEY", _FOUNDRY_RESOURCE),
    r"/publishers/anthropic/": ("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"),
    r"/v1/messages": ("ANTHROPIC_API_KEY",),
    r"/openai/(?:deployments/|responses)|\.azure\.com/": ("AZURE_OPENAI_API_KEY",),
    r"/v1beta/|[gG]enerateContent": ("GEMINI_API_KEY",),
    r"/(?:completions|responses|embeddings)\b": ("OPENAI_API_KEY",),
}
USUAL = frozenset(name for names in _NEEDED.values() for name in names)
# For child processes and other clients that the stand-ins do not reach.
_AWS_KEYS = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), PLACEHOLDER) | {
    "AWS_EC2_METADATA_DISABLED": "true"
}
_PROVIDERS = """
    AI21 AI_GATEWAY AIML ALIBABA ANTHROPIC ANYSCALE ARK AZURE_AI AZURE_API AZURE_AD AZURE_INFERENCE BASETEN BEDROCK
    CEREBRAS CLAUDE CO COHERE CODESTRAL DASHSCOPE DEEPINFRA DEEPSEEK FIREWORKS FRIENDLI GEMINI GENAI GOOGLE_API
    GOOGLE_AI GOOGLE_CLOUD_API GOOGLE_GENERATIVE_AI GROK GROQ HELICONE HYPERBOLIC JINA KIMI LITELLM LLAMA MINIMAX
    MISTRAL MOONSHOT MOONSHOTAI NEBIUS NOVITA NVIDIA OLLAMA OPENAI OPENROUTER PERPLEXITY PERPLEXITYAI PORTKEY PPLX
    PYDANTIC_AI_GATEWAY QWEN REPLICATE SAMBANOVA SILICONFLOW TOGETHER TOGETHERAI UPSTAGE VERTEX VERTEXAI VOYAGE
    WATSONX XAI ZAI ZHIPU ZHIPUAI
"""
_KEY_NAME = re.compile(
    rf"(?:\w+_)?(?:{'|'.join(_PROVIDERS.split())})_(?:\w+_)?(?:API|(?<!CACHE_))(?:KEY|TOKEN)(_\w+)?"
    r"|AWS_BEARER_TOKEN_BEDROCK",
    re.IGNORECASE,
)
# Such a name may also hold a setting, as `OPENAI_MAX_TOKEN` and `OPENAI_API_KEY_FILE` do.
_KEY_VALUE = re.compile(r"(?!\d+$|[/.~<])\S+")
_LONG = 12  # characters that a value needs where the name goes on after `KEY` or `TOKEN`
# These serve more than models, so only a replayed test goes without them.
_SHARED_KEYS = ("AWS_SESSION_TOKEN", "DATABRICKS_TOKEN", "HF_TOKEN", "HUGGINGFACE_API_KEY", "HUGGINGFACEHUB_API_TOKEN")
_NO_ANTHROPIC_KEY = "Could not resolve authentication method"

replaced: dict[str, str] = {}
"""The real values that were replaced. They must still be redacted."""


def model_keys() -> dict[str, str]:
    """Placeholders for every model provider's key that is set."""
    return {name: PLACEHOLDER for name in os.environ if _holds_key(name)}


def _holds_key(variable: str) -> bool:
    name = _KEY_NAME.fullmatch(variable)
    value = name and _KEY_VALUE.fullmatch(os.environ[variable].strip())
    return bool(name and value and (not name[1] or len(value[0]) >= _LONG))


def all_keys() -> dict[str, str]:
    return model_keys() | _AWS_KEYS | {name: PLACEHOLDER for name in _SHARED_KEYS if name in os.environ}


def needed_for(raw: RawRequest) -> set[str]:
    """The variables that let the code send this model call again where there is no key.

    They are the keys and cloud settings that are set now, so that it picks the same provider. If it signed in with
    none of those, the usual key of the API takes the place of whatever it used.
    """
    keys, sent = set(model_keys()), "\n".join(value for _, value in raw.headers)
    usual = next((names for url, names in _NEEDED.items() if re.search(url, raw.url)), ())
    signed = any(os.environ[name].strip() in sent for name in keys)
    settings = {name for name in USUAL if os.environ.get(name)}
    if _FOUNDRY_URL in os.environ:  # for which a resource will do, whatever the URL was
        settings.add(_FOUNDRY_RESOURCE)
    return keys | settings | {name for name in usual if not (signed and name.endswith("_KEY"))}


def asks_for_key(error: BaseException) -> bool:
    """Whether a client refused to start or to send because a key is not set."""
    text = "" if isinstance(error, AssertionError) else str(error)
    named = filter(_KEY_NAME.fullmatch, re.findall(r"\b[A-Z_]+_API_KEY\b", text))
    return _NO_ANTHROPIC_KEY in text or any(not os.environ.get(name) for name in named)


def lending(names: Iterable[str]) -> AbstractContextManager[None]:
    """Sets those that are not set."""
    values = {name: "global" if name == "CLOUD_ML_REGION" else PLACEHOLDER for name in names}
    if _FOUNDRY_URL in os.environ:  # Foundry's client refuses to have both
        values.pop(_FOUNDRY_RESOURCE, None)
    return placeholders(values, replace=False)


@contextmanager
def withholding(names: Iterable[str]) -> Iterator[None]:
    """Takes back for a while what was lent."""
    lent = {name: os.environ.pop(name) for name in names if os.environ.get(name) == PLACEHOLDER}
    try:
        yield
    finally:
        for name, value in lent.items():
            os.environ.setdefault(name, value)


@contextmanager
def placeholders(keys: Mapping[str, str], *, replace: bool = True) -> Iterator[None]:
    """With `replace` off, ambient credentials stay, for the tests that are about to use them."""
    ambient = {name: os.environ.get(name) for name in keys if replace or not os.environ.get(name)}
    replaced.update({name: value for name, value in ambient.items() if value and value != keys[name]})
    os.environ.update({name: keys[name] for name in ambient})
    try:
        yield
    finally:
        for name, value in ambient.items():
            if os.environ.get(name) != keys[name]:  # the suite has set its own
                continue
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
