"""A whole JSON, TOML or YAML file as plain values."""

import json
import re
import tomllib
from typing import Any

from agentreplay.core.errors import InputError
from agentreplay.http import jsontext
from agentreplay.importers import yamltext
from agentreplay.importers.errors import located
from agentreplay.storage import damage

_TOML = re.compile(r"""(?:\s|\#.*)*+(?:\[\[?[A-Za-z_][\w."' -]*\]\]?\s|[\w.-]+[ \t]*=)""")
_JSON = re.compile(r"\s*[{\[]")
_DEEP_TOML_KEY = re.compile(rf"^\[*[\w-]+(?:\.[\w-]+){{{jsontext.MAX_DEPTH}}}", re.MULTILINE)


def parse(data: bytes, name: str) -> Any:
    try:
        with located(name):
            return _parse(data)
    except InputError:
        damage.diagnose(data, name)
        raise


def _parse(data: bytes) -> Any:
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    if _TOML.match(text):
        return _toml(text)
    return _json(text) if _JSON.match(text) else yamltext.loads(text)


def _json(text: str) -> Any:
    try:
        return jsontext.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"invalid JSON at line {error.lineno}, {explain(error)}") from None


def stops_short(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip()


def explain(error: json.JSONDecodeError) -> str:
    """The column and the cause of a syntax error."""
    cause = "it stops short, as if truncated" if stops_short(error) else error.msg.removesuffix(" at")
    return f"column {error.colno}: {cause}"


def _toml(text: str) -> Any:
    too_deep = ValueError(f"TOML is nested more than {jsontext.MAX_DEPTH} levels deep")
    if _DEEP_TOML_KEY.search(text):  # tomllib needs memory by the square of a key's length
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"invalid TOML: {error}") from None
