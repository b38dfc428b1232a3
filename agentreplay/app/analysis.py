"""From a run's exchanges to its trace and result, the same for a test and for a file."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import starmap

from msgspec import Struct

from agentreplay import providers
from agentreplay.app.settings import ForkSetting, Settings
from agentreplay.core.decide import Terms, decide
from agentreplay.core.errors import InputError
from agentreplay.core.layers import LayerSpec
from agentreplay.core.model.call import Allowance, Call, Fork, Reply
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.prompt import Prompt
from agentreplay.core.model.verdict import Mode, Run
from agentreplay.core.rules import explain
from agentreplay.core.rules.rule import Claim
from agentreplay.core.rules.unchecked import UNCHECKED_REQUEST, UNREADABLE_REQUEST
from agentreplay.core.text import Hide, count
from agentreplay.core.trace import Trace
from agentreplay.http.body import Body
from agentreplay.http.exchange import Exchange, Request
from agentreplay.providers.reader import Threads

_MODELLED_PATH = re.compile(r"/(?:messages|chat/completions|responses|converse|converse-stream)/?$")


class Unread(Struct, frozen=True):
    """Why a model request has no prompt."""

    reason: str
    unmodelled_api: str | None = None


class Interpreter:
    """Reads a run's requests in order, keeping what the server would keep between them."""

    def __init__(self, readers: providers.Readers) -> None:
        self.readers = readers
        self._threads = Threads()

    @property
    def holds_threads(self) -> bool:
        return bool(self._threads)

    def prompt(self, request: Request) -> Prompt | Unread:
        try:
            if reader := self.readers.find(request):
                return reader.prompt(request, self._threads) or Unread("it continues a thread whose start was not seen")
        except InputError:
            raise
        except Exception as error:  # raised inside the agent's call, it could be swallowed there
            return Unread(f"its body is not of a shape that agentreplay knows ({type(error).__name__})")
        if not isinstance(request.body, Body):
            return Unread("its body is missing, cut short or not JSON")
        if _MODELLED_PATH.search(request.path) or (not request.path and "messages" in request.body):
            return Unread("its body has no list of messages")
        api = _api_name(request)
        return Unread(f"{api} is not modelled", api)

    def reply(self, exchange: Exchange) -> Reply:
        reader = self.readers.find(exchange.request)
        if reader is None or exchange.response is None or exchange.failed:
            return Reply()
        try:
            return reader.reply(exchange.request, exchange.response, self._threads)
        except InputError:
            raise
        except Exception:  # the request can be judged without its reply
            return Reply()


class Analysis:
    """Collects a run's calls, and judges them."""

    def __init__(self, settings: Settings, readers: providers.Readers | None = None) -> None:
        self.settings = settings
        self.interpreter = Interpreter(readers or providers.Readers(settings.overrides))
        self.calls: list[Call] = []
        self._skipped = 0
        self._numbered = 0
        self._unchecked: dict[Unread, list[tuple[int, str]]] = {}  # each request's number, and its place in a file

    def add(self, exchange: Exchange, prompt: Prompt | None = None, reply: Reply | None = None) -> Call | None:
        """`prompt` and `reply` are for a caller who has read them already."""
        if not providers.is_model_request(exchange.request):
            self._skipped += 1
            return None
        self._numbered += 1
        read = prompt or self.interpreter.prompt(exchange.request)
        if isinstance(read, Unread):
            if not exchange.failed:
                self._unchecked.setdefault(read, []).append((self._numbered, exchange.place))
            return None
        call = Call(
            number=self._numbered,
            prompt=read,
            reply=reply or self.interpreter.reply(exchange),
            failed=exchange.failed,
            time=None if exchange.time is None else exchange.time + exchange.idle,
            latency=exchange.latency,
            fork=exchange.fork,
            may_cut=exchange.may_cut,
        )
        self.calls.append(call)
        return call

    def conclude(
        self, name: str, mode: Mode, layers: Sequence[LayerSpec], allowances: Sequence[Allowance], hide: Hide = str
    ) -> tuple[Run, Trace]:
        """Measure, explain, decide."""
        trace = Trace(self.calls, layers, hide)
        run = Run(
            name=name,
            mode=mode,
            requests=[trace.result(step) for step in trace.steps],
            skipped=self._skipped,
            unmodelled={why.unmodelled_api: len(seen) for why, seen in self._unchecked.items() if why.unmodelled_api},
            best_effort=any(use.policy.best_effort for use in trace.uses.values()),
        )
        claims: list[Claim | Finding] = [*explain(trace), *starmap(_not_checked, self._unchecked.items())]
        return decide(run, claims, Terms(self.settings.rules, allowances), hide=hide), trace


def _not_checked(why: Unread, seen: list[tuple[int, str]]) -> Finding:
    numbers, place = [number for number, _ in seen], seen[0][1]
    return (UNCHECKED_REQUEST if why.unmodelled_api else UNREADABLE_REQUEST).finding(
        f"{count(len(seen), 'model request')} not checked: {why.reason}",
        request=numbers[0],
        requests=numbers,
        notes=[f"the first is at {place}"] if place else [],
    )


def _api_name(request: Request) -> str:
    method = re.split("[/:]", request.path.rstrip("/"))[-1]
    if (isinstance(request.body, Body) and "contents" in request.body) or method == "interactions":
        return "Gemini"
    return f"the {method} API" if method else "an unknown API"


def declared_fork(forks: Iterable[ForkSetting], prompt: Prompt, callers: Collection[str] = ()) -> ForkSetting | None:
    """The first declaration whose `caller` is among the callers and whose `prompt` is in the newest message."""
    for fork in forks:
        if (fork.caller is None or any(_is_caller(fork.caller, caller) for caller in callers)) and (
            fork.prompt is None or any(fork.prompt in block.content for block in prompt.newest_message() if block.field)
        ):
            return fork
    return None


def _is_caller(declared: str, actual: str) -> bool:
    """A method may be named without its class, and a module without its package."""
    return all(
        f".{part}".endswith(f".{end}") for end, part in zip(declared.split(":"), actual.split(":"), strict=False)
    )


def check_exchanges(name: str, exchanges: Iterable[Exchange], settings: Settings, hide: Hide) -> Run:
    analysis = Analysis(settings)
    allowances: list[Allowance] = []
    for exchange in exchanges:
        try:
            call = analysis.add(exchange)
        except InputError as error:
            raise InputError(f"{name}, {exchange.place}: {error}") from None
        allowances += exchange.allowances
        if call and not call.fork and (declared := declared_fork(settings.forks, call.prompt)):
            call.fork = Fork(declared.name, declared.kind)
    return analysis.conclude(name, "file", [layer.spec() for layer in settings.layers], allowances, hide)[0]
