"""Choosing the recorded response for a request: by the exact request, else by its place in its conversation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from urllib.parse import urlsplit

from agentreplay import providers
from agentreplay.app.analysis import Interpreter
from agentreplay.core.call import Reply
from agentreplay.core.lineage import anchors, last_answer
from agentreplay.core.prompt import Kind, Prompt
from agentreplay.core.text import PLACEHOLDER
from agentreplay.core.volatile import masked, resemblance
from agentreplay.http.body import Body
from agentreplay.http.exchange import Exchange, Request

_WEIGHED = 32  # recordings compared with a request that matches none of them outright


class Take:
    """A recorded exchange, which is played once."""

    def __init__(self, exchange: Exchange, order: int, interpreter: Interpreter) -> None:
        self.exchange, self.order = exchange, order
        self.answers = providers.is_model_request(exchange.request)
        prompt = interpreter.prompt(exchange.request) if self.answers else None
        self.prompt = prompt if isinstance(prompt, Prompt) else None
        self.reply = interpreter.reply(exchange) if self.prompt else Reply()
        self.played = False


class _Index:
    """The takes that are still to be played, by some key, earliest first."""

    def __init__(self, takes: list[Take], key: Callable[[Take], Hashable]) -> None:
        self._waiting: defaultdict[Hashable, list[Take]] = defaultdict(list)
        for take in reversed(takes):
            self._waiting[key(take)].append(take)

    def __getitem__(self, key: Hashable) -> list[Take]:
        takes = self._waiting.get(key, [])
        while takes and takes[-1].played:
            takes.pop()
        return list(islice((take for take in reversed(takes) if not take.played), _WEIGHED))


class Playback:
    def __init__(self, exchanges: Iterable[Exchange], readers: providers.Readers) -> None:
        interpreter = Interpreter(readers)
        self.takes = [Take(exchange, order, interpreter) for order, exchange in enumerate(exchanges)]
        self.uses_threads = interpreter.holds_threads
        self._prompted = [take for take in self.takes if take.prompt]
        self._exact = self._index(lambda prompt: (prompt.head, prompt.history))

    def for_prompt(self, prompt: Prompt) -> Take | None:
        take = next(iter(self._exact[prompt.head, prompt.history]), None) or self._by_place(prompt)
        if take:
            take.played = True
        return take

    def for_other(self, request: Request) -> Take | None:
        """Token counting, APIs that are not modelled, and calls to other services."""
        for index, key in zip(self._others, _other_keys(request), strict=True):
            if takes := index[key]:
                takes[0].played = True
                return takes[0]
        if request.method != "GET":
            return None
        again = (take for take in reversed(self.takes) if take.exchange.request.url == request.url)
        return next((take for take in again if take.exchange.request.method == "GET"), None)

    def unplayed(self) -> list[Take]:
        """Model requests only: other calls come and go with caches that the test does not control."""
        return [take for take in self.takes if take.answers and not take.played]

    def _by_place(self, prompt: Prompt) -> Take | None:
        place = _place(prompt)
        takes = self._with_history[prompt.history] or self._with_message[place, _gist(prompt)]
        if not takes:
            # A request that moved, such as a summary that is now pasted in as text, may take the very next turn.
            takes = self._at_place[place] + [take for take in self._in_order[None][:1] if _may_move(prompt, take)]
        if len(takes) < 2:
            return takes[0] if takes else None
        return max(takes, key=lambda take: (_likeness(prompt, place, take), -take.order))

    def _index(self, key: Callable[[Prompt], Hashable]) -> _Index:
        return _Index(self._prompted, lambda take: take.prompt and key(take.prompt))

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
        keys = {take: list(_other_keys(take.exchange.request)) for take in self.takes if not take.prompt}
        return [_Index(list(keys), {take: own[at] for take, own in keys.items()}.get) for at in range(3)]


def misfit(request: Request, prompt: Prompt, take: Take) -> str | None:
    """Why this request cannot have had the take's response, if so."""
    if _streams(request) != _streams(take.exchange.request):
        return f"it {'asks' if _streams(request) else 'no longer asks'} for a stream"
    withdrawn = take.prompt.tool_names - prompt.tool_names if take.prompt else frozenset()
    called = [block.name for block in take.reply.blocks if block.kind is Kind.CALL and block.name in withdrawn]
    return f"the recorded response calls `{called[0]}`, which it does not offer" if called else None


def _streams(request: Request) -> bool:
    flagged = isinstance(request.body, Body) and request.body.raw("stream") == b"true"
    return flagged or "stream" in request.url.rpartition("/")[2].rpartition(":")[2].lower()


def _place(prompt: Prompt) -> tuple[str, ...]:
    """A request's place is the answer that it follows."""
    return tuple(anchors(prefix.block for prefix in last_answer(prompt)))


def _newest(prompt: Prompt) -> str:
    return "\n".join(block.content for block in prompt.newest_message())


def _gist(prompt: Prompt) -> str:
    text = _newest(prompt)
    return masked(text if len(text) < 600 else text[:300] + text[-300:])


def _may_move(prompt: Prompt, take: Take) -> bool:
    """Only a tool loop's own next request can take a turn that starts with tool results."""
    assert take.prompt
    ours, theirs = ({block.kind for block in side.newest_message()} for side in (prompt, take.prompt))
    return (Kind.RESULT in ours) == (Kind.RESULT in theirs)


def _likeness(prompt: Prompt, place: tuple[str, ...], take: Take) -> float:
    assert take.prompt
    ours, theirs = ("\n".join(prefix.block.content for prefix in p.head.since()) for p in (prompt, take.prompt))
    same_place = _place(take.prompt) == place
    return 2 * resemblance(_newest(prompt), _newest(take.prompt)) + resemblance(ours, theirs) + same_place / 2


def _other_keys(request: Request) -> Iterator[Hashable]:
    """From the strictest to the loosest. A model call is known by the end of its path, not by its host."""
    url, body = urlsplit(PLACEHOLDER.sub("", request.url)), request.body  # their numbers depend on the run
    place = url.path.rpartition("/")[2] if providers.calls_model(request) else (url.hostname, url.path)
    yield request.method, place, url.query, tuple(map(body.raw, body.fields)) if isinstance(body, Body) else body
    yield request.method, place, url.query
    yield request.method, place
