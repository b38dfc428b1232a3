"""Placeholder credentials, so that clients start without real ones and no real one is there to be spent."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from agentreplay.capture import signin

PLACEHOLDER = signin.PLACEHOLDER

MODEL_KEYS = dict.fromkeys(
    ("ANTHROPIC_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "AZURE_OPENAI_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"),
    PLACEHOLDER,
)
# For child processes and other clients that the stand-ins do not reach.
AWS_KEYS = {"AWS_ACCESS_KEY_ID": PLACEHOLDER, "AWS_SECRET_ACCESS_KEY": PLACEHOLDER, "AWS_EC2_METADATA_DISABLED": "true"}
# Setting one of these would change how a client signs in, so they are replaced only where they are set.
_WHERE_SET = ("ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AWS_SESSION_TOKEN", "OPENROUTER_API_KEY")
# A client refuses to start without these, and a cassette replays whatever they are.
_CLOUD_SETTINGS = {"ANTHROPIC_VERTEX_PROJECT_ID": PLACEHOLDER, "CLOUD_ML_REGION": "global"}


@contextmanager
def without_clouds() -> Iterator[None]:
    """Cloud clients start and sign their requests with no account, and ask nobody for credentials."""
    # Foundry's client refuses to have both a resource and a base URL.
    foundry = {} if "ANTHROPIC_FOUNDRY_BASE_URL" in os.environ else {"ANTHROPIC_FOUNDRY_RESOURCE": PLACEHOLDER}
    with placeholders(_CLOUD_SETTINGS | foundry, replace=False), signin.stand_ins():
        yield


@contextmanager
def placeholders(keys: Mapping[str, str], *, replace: bool = True) -> Iterator[None]:
    """With `replace` off, ambient credentials stay, for the tests that are about to use them."""
    if replace:
        keys = {**keys, **{name: PLACEHOLDER for name in _WHERE_SET if name in os.environ}}
    ambient = {name: os.environ.get(name) for name in keys if replace or not os.environ.get(name)}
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
