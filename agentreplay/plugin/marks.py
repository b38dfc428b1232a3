"""Reading the `agent_replay` marks on a test, its class and its module."""

from __future__ import annotations

import pytest

from agentreplay.app.settings import MarkOptions
from agentreplay.core.errors import InputError
from agentreplay.core.model.call import Allowance


def read_marks(item: pytest.Item) -> tuple[MarkOptions, list[Allowance]]:
    """A mark nearer the test overrides one further out, but allowances add up."""
    options, allowances = MarkOptions.parse({}, ""), dict[str, Allowance]()
    for node, mark in reversed(list(item.iter_markers_with_node("agent_replay"))):
        if mark.args:
            raise InputError(f"the agent_replay marker takes only keywords: {', '.join(MarkOptions.model_fields)}")
        own = MarkOptions.parse(mark.kwargs, "the agent_replay marker")
        options = options.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})
        parameters = getattr(item, "callspec", None)
        for_many = node is not item or (parameters is not None and mark not in parameters.marks)
        allowances |= {rule: Allowance(rule, reason, None, for_many) for rule, reason in own.allow.items()}
    return options, list(allowances.values())
