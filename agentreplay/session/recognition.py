"""Telling model calls from other traffic."""

from __future__ import annotations

from contextlib import suppress
from urllib.parse import unquote, urlsplit

from agentreplay import providers
from agentreplay.core.errors import InputError
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import REQUEST_HEADERS, Request, allowed
from agentreplay.intercept.raw import RawRequest, gunzipped


def on_model_path(raw: RawRequest) -> bool:
    return raw.method == "POST" and bool(providers.MODEL_PATH.search(unquote(urlsplit(raw.url).path)))


def is_model_call(raw: RawRequest) -> bool:
    """The path is looked at first, so that other traffic is never parsed."""
    return on_model_path(raw) and providers.calls_model(parse(raw, Pieces()))


def parse(raw: RawRequest, pieces: Pieces) -> Request:
    body, data = None, gunzipped(raw.body, raw.headers if on_model_path(raw) else ())
    if data[:64].lstrip().startswith(b"{"):
        with suppress(InputError):  # past a limit, it is still a model call, and is reported as not checked
            body = pieces.cut(data)
    return Request(raw.method, raw.url, allowed(raw.headers, REQUEST_HEADERS), body or raw.body)
