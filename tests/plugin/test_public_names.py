"""The names that the package exports."""

import pytest

import agentreplay


@pytest.mark.parametrize("name", ["AgentReplay", "Finding", "Verdict", "check"])
def test_a_public_name_can_be_imported(name):
    assert name in agentreplay.__all__
    assert getattr(agentreplay, name).__name__ == name


def test_no_other_name_can():
    with pytest.raises(ImportError):
        from agentreplay import Session  # noqa: F401
