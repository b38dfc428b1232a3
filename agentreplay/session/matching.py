"""Choosing the recorded response for a request: by the exact request, else by its place in its conversation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from urllib.parse import urlsplit

from agentreplay import providers
from agentreplay.app.analysis import Interpreter
from agentreplay.core.conversations.lineage import anchors, last_answer
from agentreplay.core.conversations.step import system_text
from agentreplay.core.model.call import Reply
from agentreplay.core.model.prompt import Block, Kind, Prompt
from agentreplay.core.text import PLACEHOLDER
from agentreplay.core.volatile import masked, resemblance, without_paths, words_shared
from agentreplay.http.body import Body
from agentreplay.http.exchange import Exchange, Request
from agentreplay.providers.replies import asks_for_stream

_CANDIDATES = 32  # the most recordings under one key that are compared with a request
_GIST = 300  # characters from each end of a message that identify it
_REWORDED = 0.3  # the least share of their words that two versions of a system prompt have in common
_REARRANGED = 0.9  # likewise, of system prompt and message together, when text has moved between them
_ASKED_AGAIN = 0.5  # of a recorded message's words
_MESSAGE_WEIGHT, _HEAD_WEIGHT, _PLACE_WEIGHT = 2, 1, 0.5


class _Index:
    """The positions that are still to be played, by some key."""

    def __init__(self, keys: Mapping[int, Hashable], played: set[int]) -> None:
        self._played = played
        self._waiting: defaultdict[Hashable, list[int]] = defaultdict(list)
        for at in sorted(keys, reverse=True):
            self._waiting[keys[at]].append(at)

    def __getitem__(self, key: Hashable) -> list[int]:
        """The earliest first."""
        waiting = self._waiting.get(key, [])
        while waiting and waiting[-1] in self._played:
            waiting.pop()
        return list(islice((at for at in reversed(waiting) if at not in self._played), _CANDIDATES))


class Matcher:
    """Picks the recorded exchange for each request, and gives its position in the cassette. Each is played once."""

    def __init__(self, exchanges: Sequence[Exchange], readers: providers.Readers) -> None:
        self.exchanges = exchanges
        self.model_requests = [at for at, each in enumerate(exchanges) if providers.is_model_request(each.request)]
        self.prompts: dict[int, Prompt] = {}
        """Of the model requests that can be read, by position."""
        self.replies: dict[int, Reply] = {}
        interpreter = Interpreter(readers)
        for at in self.model_requests:
            if isinstance(prompt := interpreter.prompt(exchanges[at].request), Prompt):
                self.prompts[at], self.replies[at] = prompt, interpreter.reply(exchanges[at])
        self.uses_threads = interpreter.holds_threads
        self.strict = False
        """Whether a question that is not the recorded one gets no response, as it need not where it can go live."""
        self._played: set[int] = set()
        self._exact = self._index(lambda prompt: (prompt.head, prompt.history))

    def for_prompt(self, prompt: Prompt) -> int | None:
        """The first recording of this very prompt, or else the nearest at its place. None for a call too many."""
        exact = self._exact[prompt.head, prompt.history]
        at = exact[0] if exact else self._nearest(prompt)
        if at is not None:
            self._played.add(at)
        return at

    def for_other(self, request: Request) -> int | None:
        """For token counting, APIs that are not modelled, and other services. Only a GET may be answered twice."""
        for index, key in zip(self._others, _other_keys(request), strict=True):
            if found := index[key]:
                self._played.add(found[0])
                return found[0]
        if request.method != "GET":
            return None
        requests = (exchange.request for exchange in self.exchanges)
        return max(
            (at for at, old in enumerate(requests) if (old.method, old.url) == ("GET", request.url)), default=None
        )

    def was_recorded(self, prompt: Prompt) -> bool:
        return any(old.head is prompt.head and old.history is prompt.history for old in self.prompts.values())

    def misfit(self, request: Request, prompt: Prompt, at: int) -> str | None:
        """Why this request cannot have had the response that `for_prompt` chose, if so."""
        recorded, streams = self.exchanges[at], asks_for_stream(request)
        if recorded.ended and recorded.response and streams != asks_for_stream(recorded.request):
            return f"it {'asks' if streams else 'no longer asks'} for a stream, and the response was cut short"
        withdrawn = self.prompts[at].tool_names - prompt.tool_names
        called = [name for name in self._called(at) if name in withdrawn]
        return f"the recorded response calls `{called[0]}`, which it does not offer" if called else None

    def played(self) -> list[Exchange]:
        return [self.exchanges[at] for at in sorted(self._played)]

    def unplayed(self) -> list[Exchange]:
        """Model requests only: other calls come and go with caches that the test does not control."""
        return [self.exchanges[at] for at in self.model_requests if at not in self._played]

    def _nearest(self, prompt: Prompt) -> int | None:
        """Tries the same history, then the same place and newest message, then the same place alone."""
        place = _place(prompt)
        own = partial(self._could_be, prompt)
        found = [*filter(own, self._with_history[prompt.history])]
        found = found or [*filter(own, self._with_message[place, _gist(prompt)])]
        if not found:
            # A request that moved, such as a summary that is now pasted in as text, may take the very next turn.
            next_turn = [at for at in self._in_order[None][:1] if _may_move(prompt, self.prompts[at])]
            found = [*filter(own, self._at_place[place] + next_turn)]
        if len(found) < 2:
            return found[0] if found else None
        return max(found, key=lambda at: (_likeness(prompt, place, self.prompts[at]), -at))

    def _could_be(self, prompt: Prompt, at: int) -> bool:
        """Whether the request may be an edited form of the recorded one, and is no new call such as a guardrail's."""
        recorded = self.prompts[at]
        same_model, same_message = prompt.model.name == recorded.model.name, _gist(prompt) == _gist(recorded)
        if self.strict and not same_message and not any(block.kind is Kind.RESULT for block in prompt.newest_message()):
            return False
        if prompt.tool_names & recorded.tool_names:
            return True
        ours, theirs = system_text(prompt), system_text(recorded)
        same_system = bool(ours) and resemblance(ours, theirs) >= _REWORDED
        if self._called(at):
            return same_model and same_message and (same_system or ours == theirs or bool(prompt.tool_names))
        if same_system or resemblance(f"{ours} {_newest(prompt)}", f"{theirs} {_newest(recorded)}") >= _REARRANGED:
            return same_model or same_message
        if not (ours or theirs or prompt.tool_names or recorded.tool_names):
            return same_model or same_message
        if not _place(recorded):
            return same_model and same_message
        # A summary call may have been given a prompt of its own, or the conversation as text.
        asks_the_same = same_message or words_shared(_newest(recorded), _newest(prompt)) >= _ASKED_AGAIN
        if _place(prompt) == _place(recorded):
            return asks_the_same
        pasted = any(anchor[:_GIST] in _newest(prompt) for anchor in _place(recorded))
        return asks_the_same and (pasted or (same_model and at not in self._continued))

    def _called(self, at: int) -> list[str]:
        return [block.name for block in self.replies[at].blocks if block.kind is Kind.CALL]

    @cached_property
    def _continued(self) -> set[int]:
        """The recordings whose reply a later one sends back, as that of a turn is."""
        places = set(map(_place, self.prompts.values())) - {()}
        return {at for at, reply in self.replies.items() if _marks(reply.blocks) in places}

    def _index(self, key: Callable[[Prompt], Hashable]) -> _Index:
        return _Index({at: key(prompt) for at, prompt in self.prompts.items()}, self._played)

    @cached_property
    def _with_history(self) -> _Index:
        return self._index(lambda prompt: prompt.history)

    @cached_property
    def _with_message(self) -> _Index:
        return self._index(lambda prompt: (_place(prompt), _gist(prompt)))

    @cached_property
    def _at_place(self) -> _Index:
        return self._index(_place)

    @cached_property
    def _in_order(self) -> _Index:
        return self._index(lambda _: None)

    @cached_property
    def _others(self) -> list[_Index]:
        """One for each of `_other_keys`."""
        keys = {at: list(_other_keys(e.request)) for at, e in enumerate(self.exchanges) if at not in self.prompts}
        return [_Index({at: own[level] for at, own in keys.items()}, self._played) for level in range(3)]


def _place(prompt: Prompt) -> tuple[str, ...]:
    """A request's place is the answer that it follows."""
    return _marks(prefix.block for prefix in last_answer(prompt))


def _marks(answer: Iterable[Block]) -> tuple[str, ...]:
    """Without its paths, in which replay may have put today's folders."""
    return tuple(map(without_paths, anchors(answer)))


def _newest(prompt: Prompt) -> str:
    return "\n".join(block.content for block in prompt.newest_message())


def _gist(prompt: Prompt) -> str:
    """The ends of the newest message, without times and ids."""
    text = _newest(prompt)
    return masked(text if len(text) < 2 * _GIST else text[:_GIST] + text[-_GIST:])


def _may_move(prompt: Prompt, recorded: Prompt) -> bool:
    """Only a tool loop's own next request can take a turn that starts with tool results."""
    ours, theirs = ({block.kind for block in side.newest_message()} for side in (prompt, recorded))
    return (Kind.RESULT in ours) == (Kind.RESULT in theirs)


def _likeness(prompt: Prompt, place: tuple[str, ...], recorded: Prompt) -> float:
    ours, theirs = ("\n".join(prefix.block.content for prefix in side.head.since()) for side in (prompt, recorded))
    return (
        _MESSAGE_WEIGHT * resemblance(_newest(prompt), _newest(recorded))
        + _HEAD_WEIGHT * resemblance(ours, theirs)
        + _PLACE_WEIGHT * (_place(recorded) == place)
    )


def _other_keys(request: Request) -> Iterator[Hashable]:
    """From the strictest to the loosest. A model call is known by the end of its path, not by its host."""
    url, body = urlsplit(PLACEHOLDER.sub("", request.url)), request.body  # their numbers depend on the run
    place = url.path.rpartition("/")[2] if providers.calls_model(request) else (url.hostname, url.path)
    yield request.method, place, url.query, tuple(map(body.raw, body.fields)) if isinstance(body, Body) else body
    yield request.method, place, url.query
    yield request.method, place
