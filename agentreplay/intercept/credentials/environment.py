"""Placeholders for the credentials in environment variables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from agentreplay.intercept.credentials.libraries import PLACEHOLDER, stand_ins

_NEEDED_KEYS = dict.fromkeys(
    ("ANTHROPIC_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "AZURE_OPENAI_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"),
    PLACEHOLDER,
)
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
# Setting one of these would change how a client signs in, so they are replaced only where they are set.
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
# A client refuses to start without these, and a cassette replays whatever they are.
_CLOUD_SETTINGS = {"ANTHROPIC_VERTEX_PROJECT_ID": PLACEHOLDER, "CLOUD_ML_REGION": "global"}


replaced: dict[str, str] = {}
"""The real values that were replaced. They must still be redacted."""


def model_keys() -> dict[str, str]:
    """Placeholders for every model provider's key that is set, and for the few that clients need in order to start."""
    return _NEEDED_KEYS | {name: PLACEHOLDER for name in os.environ if _holds_key(name)}


def _holds_key(variable: str) -> bool:
    name = _KEY_NAME.fullmatch(variable)
    value = name and _KEY_VALUE.fullmatch(os.environ[variable].strip())
    return bool(name and value and (not name[1] or len(value[0]) >= _LONG))


def all_keys() -> dict[str, str]:
    return model_keys() | _AWS_KEYS | {name: PLACEHOLDER for name in _SHARED_KEYS if name in os.environ}


@contextmanager
def without_clouds() -> Iterator[None]:
    """Cloud clients start and sign their requests with no account, and ask nobody for credentials."""
    # Foundry's client refuses to have both a resource and a base URL.
    foundry = {} if "ANTHROPIC_FOUNDRY_BASE_URL" in os.environ else {"ANTHROPIC_FOUNDRY_RESOURCE": PLACEHOLDER}
    with placeholders(_CLOUD_SETTINGS | foundry, replace=False), stand_ins():
        yield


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
