"""What is known about each model's cache, as of 2027-01-02. The `models` setting overrides any of it.

Sources: https://platform.claude.com/docs/en/build-with-claude/prompt-caching for minimums and thinking, and
https://platform.claude.com/docs/en/about-claude/pricing for the tool overhead and the tokenizers. No page covers the
5.6 models yet, so they are taken to be like 5.5. For OpenAI: https://developers.openai.com/api/docs/guides/prompt-caching.
"""

import re
import sys
from collections.abc import Mapping
from typing import Any

from msgspec import structs

from agentreplay.core.model.policy import CachePolicy, Entries
from agentreplay.core.model.prompt import Model

Overrides = Mapping[str, Mapping[str, Any]]
"""By the name in the request: fields of `Model` or `CachePolicy`, and `like` for the known model to start from."""

_NEW_TOKENIZER = 1.3

# names: minimum, window, tool overhead, density, keeps thinking
_CLAUDE = {
    "opus-5-6 sonnet-5-6 opus-5-5 sonnet-5-5 haiku-5-5 opus-5": (512, 1_000_000, 286, _NEW_TOKENIZER, True),
    "fable-5-2 fable-5-1 fable-5 mythos-5-2 mythos-5-1 mythos-5": (512, 1_000_000, 286, _NEW_TOKENIZER, True),
    "sonnet-5": (1024, 1_000_000, 354, _NEW_TOKENIZER, True),
    "opus-4-8": (1024, 1_000_000, 290, _NEW_TOKENIZER, True),
    "opus-4-7 mythos-preview": (2048, 1_000_000, 675, _NEW_TOKENIZER, True),
    "opus-4-6": (4096, 1_000_000, 497, 1.0, True),
    "sonnet-4-6": (1024, 1_000_000, 497, 1.0, True),
    "opus-4-5": (4096, 200_000, 496, 1.0, True),
    "sonnet-4-5": (1024, 200_000, 496, 1.0, False),
    "haiku-4-5": (4096, 200_000, 496, 1.0, False),
    "opus-4-1 opus-4-0 opus-4 sonnet-4-0 sonnet-4": (1024, 200_000, 313, 1.0, False),
    "3-7-sonnet 3-5-sonnet": (1024, 200_000, 313, 1.0, False),
    "3-opus": (1024, 200_000, 530, 1.0, False),  # the overhead is measured
    "3-5-haiku 3-haiku": (2048, 200_000, 264, 1.0, False),
}
MODELS = {
    f"claude-{name}": Model(
        name=f"claude-{name}",
        vendor="anthropic",
        cache=CachePolicy(minimum=minimum),
        window=window,
        tool_overhead=overhead,
        density=density,
        keeps_thinking=keeps,
    )
    for names, (minimum, window, overhead, density, keeps) in _CLAUDE.items()
    for name in names.split()
}
UNKNOWN_CLAUDE = Model(name="", vendor="anthropic", cache=CachePolicy(), known=False, tool_overhead=350)

# The lifetime is the longest that an entry may live, since the hit rate is an upper bound.
_AUTOMATIC = CachePolicy(entries=Entries.AT_EVERY_TOKEN, lookback=sys.maxsize, lifetime=86_400, best_effort=True)


def _gpt(policy: CachePolicy) -> Model:
    return Model(name="", vendor="openai", cache=policy, density=0.85)


# The guide limits the search to 20 message ends and the SDK says that there is no limit, so none is assumed.
_LATER_GPT = _gpt(structs.replace(_AUTOMATIC, entries=Entries.AT_MARKERS_AND_END, lifetime=1800))

# Models that are known by the start of their name. The first match counts.
_FAMILIES = {
    r"gpt-(?:5\.(?:[6-9]|\d\d)|[6-9])": _LATER_GPT,
    r"gpt-5\.5": _gpt(structs.replace(_AUTOMATIC, granularity=2048)),
    r"gpt-(?:5|4o|4\.\d)|chatgpt-|codex-|o\d\b": _gpt(structs.replace(_AUTOMATIC, granularity=128)),
    r"claude": UNKNOWN_CLAUDE,
}
UNKNOWN_OTHER = structs.replace(_gpt(_AUTOMATIC), vendor="", known=False)
"""The most forgiving cache there is, so that nothing but a changed prefix fails."""

# What platforms put around a name: `us.anthropic.` or an ARN before it, a date or a version after it.
_DECORATION = re.compile(
    r"^.*(?:(?:anthropic|openai)\.|/)|(?:-v\d+)?(?:[-@]\d{8}|-\d{4}-\d\d-\d\d|-latest)?(?:-v\d+(?:[:-]\w+)*)?$"
)


def find_model(name: str, overrides: Overrides, unknown: Model = UNKNOWN_CLAUDE) -> Model:
    bare = _DECORATION.sub("", name)
    changes = dict(overrides.get(name) or overrides.get(bare) or {})
    like = _DECORATION.sub("", changes.pop("like", name))
    model = MODELS.get(like) or MODELS.get(like.replace(".", "-"))
    if model is None:
        family = next((family for start, family in _FAMILIES.items() if re.match(start, like)), unknown)
        model = structs.replace(family, name=like if family.known else name)
    if not changes:
        return model
    policy = {field: changes.pop(field) for field in CachePolicy.__struct_fields__ if field in changes}
    return structs.replace(model, known=True, cache=structs.replace(model.cache, **policy), **changes)
