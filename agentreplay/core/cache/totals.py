"""Each request's size according to its provider, which is believed unless it is impossible."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from agentreplay.core.model.call import Call
from agentreplay.core.model.prompt import Prompt

_FEWEST = 1 / 5  # of the estimate for its text: no tokenizer packs text tighter
MOST = 4  # times the estimate: no tokenizer cuts text finer
_OTHER_SIZE = 8  # estimated tokens by which two prompts differ before they cannot have one total


def believed_totals(calls: Sequence[Call]) -> dict[Call, int]:
    """A total that was recorded for another prompt than today's is adjusted by the difference."""
    reported = {call: call.reply.usage.total for call in calls if call.reply.usage and call.reply.single_pass}
    made_up = _constants(reported)
    totals = {}
    for call, total in reported.items():
        recorded = call.recorded or call.prompt
        if total not in made_up and recorded.estimated_total and _is_possible(total, recorded):
            growth = call.prompt.estimated_total - recorded.estimated_total
            totals[call] = round(total + growth * min(total / recorded.estimated_total, MOST))
    return totals


def _is_possible(total: int, prompt: Prompt) -> bool:
    if total < _FEWEST * (prompt.history.text_tokens + prompt.head.text_tokens) * prompt.model.density:
        return False
    # The server adds text of its own for tools and attachments, and a cassette of a cached prompt is often shortened.
    may_hide_text = prompt.tool_names or prompt.history.fixed_tokens or prompt.markers or prompt.model.cache.best_effort
    return total > 0 and (bool(may_hide_text) or total <= MOST * prompt.estimated_total)


def _constants(reported: dict[Call, int]) -> set[int]:
    """A mock's totals: those that stay the same while a prompt grows, or for all prompts whatever their size."""
    prompts: defaultdict[int, list[Prompt]] = defaultdict(list)
    for call, total in reported.items():
        prompts[total].append(call.recorded or call.prompt)
    constants = set()
    for total, alike in prompts.items():
        small, large = (pick(alike, key=lambda prompt: prompt.estimated_total) for pick in (min, max))
        grew = small.shared_with(large) is small.end
        if large.estimated_total - small.estimated_total >= _OTHER_SIZE and (grew or len(prompts) == 1):
            constants.add(total)
    return constants
