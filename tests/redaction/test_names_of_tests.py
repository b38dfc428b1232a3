"""A test's id is redacted, but a plain one starts no search of the traffic."""

import pytest

from agentreplay.app.secrets import Secrets
from agentreplay.http.exchange import Exchange, Request


@pytest.mark.parametrize("parameter", ["0", "streaming", "claude-sonnet-4-6", "gpt-4o-True", "tool_use.json"])
def test_a_plain_id_starts_no_search(parameter):
    searches = []
    assert Secrets((), lambda: searches.append(1) or []).in_name(f"test[{parameter}]") == f"test[{parameter}]"
    assert searches == []


@pytest.mark.parametrize("secret", ["Tr0ub4dor3xyz", "Xk-29_fj-q8.Zm"])
def test_a_secret_from_the_traffic_or_the_environment_is_found_in_an_id(secret, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "Xk-29_fj-q8.Zm")
    traffic = [Exchange(request=Request("POST", "", {}, b'password = "Tr0ub4dor3xyz"'))]
    assert Secrets((), lambda: traffic).in_name(f"test[{secret}]").startswith("test[<secret-")


@pytest.mark.parametrize("secret", ["XkqWvTzbRmPl", "Xk-29_fj-q8.Zm"])
def test_a_secret_with_capitals_that_only_the_traffic_reveals_is_found_in_an_id(secret):
    traffic = [Exchange(request=Request("POST", "", {}, f'password = "{secret}"'.encode()))]
    assert Secrets((), lambda: traffic).in_name(f"test[{secret}]") == "test[<secret-1>]"
