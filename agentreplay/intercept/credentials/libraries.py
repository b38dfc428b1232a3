"""Stand-ins for the libraries that fetch their own credentials. What they fetch is never recorded or replayed.

A client may outlive the test that made it. So every placeholder token has already expired, and once no stand-in is
in force such a client signs in for real.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from agentreplay.intercept import frames
from agentreplay.intercept.patches import Patches

PLACEHOLDER = "agentreplay-placeholder"

_FETCHERS = (
    "aiobotocore.credentials",
    "anthropic.lib.credentials",
    "azure.identity",
    "botocore.credentials",
    "botocore.tokens",
    "botocore.utils:IMDS",
    "google.auth._",
    "google.auth.compute_engine",
    "google.auth.credentials",
    "google.auth.external_account",
    "google.auth.impersonated_credentials",
    "google.oauth2",
    "msal.",
)
_GOOGLE_CREDENTIALS = (
    "google.auth.compute_engine.credentials",
    "google.auth.external_account",
    "google.auth.impersonated_credentials",
    "google.oauth2.credentials",
    "google.oauth2.service_account",
)
_in_force: list[Patches] = []


def being_fetched(root: Path) -> bool:
    """Whether the current request asks for credentials. A token endpoint can be on any host, so the stack decides."""
    return any(caller.startswith(_FETCHERS) for caller in frames.origin(root).callers)


@contextmanager
def stand_ins() -> Iterator[None]:
    patches = Patches()
    patches.when_imported("anthropic.lib.credentials._cache", partial(_anthropic, patches))
    patches.when_imported("botocore.session", partial(_aws, patches))
    patches.when_imported("google.auth", lambda auth: patches.wrap(auth, "default", _google_default))
    for name in _GOOGLE_CREDENTIALS:
        patches.when_imported(name, lambda module: patches.set(module.Credentials, "refresh", _google_refresh))
    patches.when_imported("azure.identity", partial(_azure, patches, lambda answer: answer))
    patches.when_imported("azure.identity.aio", partial(_azure, patches, _awaitable))
    _in_force.append(patches)
    try:
        yield
    finally:
        _in_force.remove(patches)
        patches.undo()


def _awaitable(answer: Callable[..., Any]) -> Callable[..., Any]:
    async def answer_async(*arguments: Any, **options: Any) -> Any:
        return answer(*arguments, **options)

    return answer_async


def _anthropic(patches: Patches, cache: ModuleType) -> None:
    patches.set(cache.TokenCache, "get_token", lambda _: PLACEHOLDER)
    if hasattr(cache.TokenCache, "async_get_token"):  # earlier SDKs call the other one in a thread
        patches.set(cache.TokenCache, "async_get_token", _awaitable(lambda _: PLACEHOLDER))


def _aws(patches: Patches, sessions: ModuleType) -> None:
    botocore = sys.modules["botocore"]
    get_credentials, get_config = sessions.Session.get_credentials, sessions.Session.get_scoped_config
    placeholder = botocore.credentials.ReadOnlyCredentials(PLACEHOLDER, PLACEHOLDER, None)

    def credentials(session: Any) -> Any:
        def frozen() -> Any:
            if _in_force:
                return placeholder
            if (real := get_credentials(session)) is None:
                raise botocore.exceptions.NoCredentialsError
            return real.get_frozen_credentials()

        deferred = botocore.credentials.Credentials(PLACEHOLDER, PLACEHOLDER)
        deferred.get_frozen_credentials = frozen
        return session._credentials or deferred

    def config(session: Any) -> Any:
        """The profile that the recording used need not exist on this machine."""
        try:
            profile = get_config(session)
        except botocore.exceptions.ProfileNotFound:
            profile = {}
        return {"region": "us-east-1"} | profile

    patches.set(sessions.Session, "get_credentials", credentials)
    patches.set(sessions.Session, "get_scoped_config", config)
    patches.set(botocore.credentials.RefreshableCredentials, "get_frozen_credentials", lambda _: placeholder)
    patches.set(botocore.credentials.RefreshableCredentials, "_refresh", lambda _: None)


def _google_default(default: Callable[..., Any]) -> Callable[..., Any]:
    def deferred(*arguments: Any, **options: Any) -> Any:
        def sign_in(request: Any, scopes: Any) -> Any:
            real, _ = default(*arguments, **options)
            real.refresh(request)
            return real.token, real.expiry

        credentials = import_module("google.oauth2.credentials").Credentials(None, refresh_handler=sign_in)
        return credentials, os.environ.get("GOOGLE_CLOUD_PROJECT", PLACEHOLDER)

    return deferred


def _google_refresh(credentials: Any, request: Any) -> None:
    credentials.token, credentials.expiry = PLACEHOLDER, datetime(1970, 1, 1)


def _azure(patches: Patches, adapt: Callable[[Any], Any], identity: ModuleType) -> None:
    tokens = import_module("azure.core.credentials")
    answers = {
        "get_token": adapt(lambda *_, **__: tokens.AccessToken(PLACEHOLDER, 0)),
        "get_token_info": adapt(lambda *_, **__: tokens.AccessTokenInfo(PLACEHOLDER, 0)),
    }
    for credential in [value for value in vars(identity).values() if isinstance(value, type)]:
        for method in answers.keys() & dir(credential):
            patches.set(credential, method, answers[method])
