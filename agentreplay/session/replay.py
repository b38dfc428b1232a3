"""The responder that answers from a cassette."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from agentreplay import providers
from agentreplay.core.errors import InputError
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.prompt import Prompt
from agentreplay.core.rules.unchecked import CASSETTE_MISSING, CASSETTE_STALE, FILE_UNUSABLE
from agentreplay.core.text import count
from agentreplay.http.exchange import Exchange, Request
from agentreplay.intercept.clock.stepping import Clock
from agentreplay.intercept.credentials import environment, libraries
from agentreplay.intercept.raw import address
from agentreplay.intercept.sockets import is_loopback
from agentreplay.providers.replies import asks_for_stream
from agentreplay.session.folders import MovedFolders
from agentreplay.session.hosts import Hosts, shown
from agentreplay.session.log import RequestLog
from agentreplay.session.matching import Matcher
from agentreplay.session.responder import Advice, Answer, Responder
from agentreplay.storage import cassettes

_PLACEHOLDER = re.compile(rb"(?:<|&lt;)secret-\d")


class Replay(Responder):
    """Gives recorded responses, and lets nothing leave the machine but calls to other services on listed hosts."""

    mode = "replayed"

    def __init__(self, advice: Advice, hosts: Hosts, root: Path, log: RequestLog, path: Path, name: str) -> None:
        """Reads the cassette at `path`, which messages call `name`. A damaged one is a `failure` with no answers."""
        super().__init__(advice)
        self._hosts, self._root, self._log = hosts, root, log
        self._folders = MovedFolders(root)
        try:
            cassette = cassettes.load(path, name, log.pieces)
            self._matcher = Matcher(cassette.exchanges, log.readers)
            self.instant = cassette.recorded_at.timestamp()
            self.variables = environment.USUAL if cassette.variables is None else frozenset(cassette.variables)
        except InputError as error:
            message = str(error) if str(error).startswith(name) else f"{name}: {error}"
            help_ = "" if cassettes.is_newer(path) else f"restore it from version control, or {advice(whole=True)}"
            self.failure = FILE_UNUSABLE.finding(message, help=help_)
            self._matcher = Matcher([], log.readers)

    def respond(self, request: Request) -> Answer:
        return self._model_call(request) if providers.calls_model(request) else self._other_call(request)

    def expect_additions(self) -> None:
        """A changed question can now go live, and a new secret must not get a placeholder that is in use."""
        self._matcher.strict = True
        self._log.secrets.redactor.learn(self._matcher.exchanges)

    def recorded(self, position: int) -> Exchange:
        return self._matcher.exchanges[position]

    @property
    def has_unplayed(self) -> bool:
        return bool(self._matcher.unplayed())

    def refuse_connection(self, host: str, port: int) -> Finding | None:
        if self._hosts.listed(host, port):
            return None
        help_ = "use a supported client, or list the host in `watch_hosts` if it is no model API"
        return CASSETTE_MISSING.finding(f"a connection to {host}:{port} was blocked in replay", help=help_)

    def expects_teardown_calls(self) -> bool:
        return any(exchange.teardown for exchange in self._matcher.unplayed())

    def gave_a_placeholder(self) -> bool:
        responses = (exchange.response for exchange in self._matcher.played())
        return any(_PLACEHOLDER.search(chunk) for response in responses if response for chunk in response.chunks())

    def review(self, clock: Clock, *, completed: bool, broken: bool) -> Iterator[Finding]:
        """The cassette is stale if a response did not suit its request, or if a recorded model call never came."""
        sent = self._log.sent
        # Where a break explains the misfit, fixing the break is the remedy, and recording again is not.
        if not broken and (first := next((entry for entry in sent if entry.answer.misfit), None)):
            message = f"a request cannot have its recorded response: {first.answer.misfit}"
            yield CASSETTE_STALE.finding(message, sent_from=first.origin.line, help=self.advice())
        elif unplayed := self._matcher.unplayed():
            notes = [] if sent else ["if the test no longer calls a model, delete its cassette"]
            if clock.step and sent and clock.readers:
                notes.append(
                    f"the clock steps {clock.step:g} s after each response and is read at {next(iter(clock.readers))}; "
                    "if that makes the agent stop at a deadline, lower `clock_step`"
                )
            if completed or (notes and sent):
                message = f"{count(len(unplayed), 'recorded model call')} never came"
                severity = "error" if completed else "warning"
                yield CASSETTE_STALE.finding(message, severity=severity, notes=notes, help=self.advice())

    def _model_call(self, request: Request) -> Answer:
        matcher = self._matcher
        try:
            read = self._log.interpreter.prompt(request) if providers.asks_for_answer(request) else None
        except InputError as error:
            return Answer(mode=self.mode, refusal=self.stale(f"a request cannot be checked: {error}"))
        prompt = read if isinstance(read, Prompt) else None
        at = matcher.for_prompt(prompt) if prompt else matcher.for_other(self._log.as_stored(request))
        if at is None:
            return Answer(mode=self.mode, prompt=prompt, refusal=self._new_call(request, prompt))
        recorded, reply = matcher.exchanges[at], matcher.replies.get(at)
        exchange = self._for_today(request, prompt, at) if prompt else recorded
        if matcher.uses_threads or exchange is not recorded:  # the next request may name it in place of its history
            reply = self._log.interpreter.reply(structs.replace(exchange, request=request))
        return Answer(
            mode=self.mode,
            exchange=exchange,
            prompt=prompt,
            reply=reply,
            recorded_prompt=matcher.prompts.get(at),
            position=at,
            misfit=matcher.misfit(request, prompt, at) if prompt else None,
        )

    def _new_call(self, request: Request, prompt: Prompt | None) -> Finding:
        callee, total = prompt.model.name if prompt else shown(request.url), len(self._matcher.model_requests)
        edited = (sent for sent in self._log.sent if _is_edited(sent.answer))
        if prompt and self._matcher.was_recorded(prompt) and (taker := next(edited, None)) and taker.answer.prompt:
            message = f"an earlier call to {taker.answer.prompt.model.name} is new, and was given this one's response"
            return structs.replace(self.stale(message), notes=[f"it was sent from {taker.origin.line}"])
        return self.stale(f"a new call to {callee}: it matches none that is left of the {total} recorded")

    def _for_today(self, request: Request, prompt: Prompt, at: int) -> Exchange:
        """The recorded exchange, with today's folders, and streamed or not as is now asked."""
        exchange = self._matcher.exchanges[at]
        self._folders.learn(self._matcher.prompts[at], prompt)
        switched = asks_for_stream(request) != asks_for_stream(exchange.request)
        if not (switched or self._folders) or not exchange.response or exchange.failed or exchange.ended:
            return exchange
        reader = self._log.readers.find(exchange.request)
        assert reader
        with suppress(AttributeError, KeyError, TypeError):  # a response of no known shape is given as it is
            whole = reader.builder.whole_of(exchange.response)
            if (moved := self._folders.applied_to(whole)) is not whole or switched:
                response = reader.builder.response(request, moved)
                headers = exchange.response.headers | response.headers
                return structs.replace(exchange, response=structs.replace(response, headers=headers))
        return exchange

    def _other_call(self, request: Request) -> Answer:
        host, port = address(request.url)
        if libraries.being_fetched(self._root) and not self._hosts.listed(host, port):
            message = f"a request for credentials to {shown(request.url)} was blocked in replay"
            return Answer(refusal=CASSETTE_MISSING.finding(message, help="give the client a fixed token in tests"))
        if is_loopback(host):
            return Answer()
        if (at := self._matcher.for_other(self._log.as_stored(request))) is not None:
            return Answer(exchange=self._matcher.exchanges[at], position=at)
        if self._hosts.listed(host, port):
            return Answer()
        return Answer(refusal=self.stale(f"the cassette has no response for {request.method} {shown(request.url)}"))


def _is_edited(answer: Answer) -> bool:
    """Whether it was given to another message than the recorded one."""
    today, recorded = answer.prompt, answer.recorded_prompt
    return bool(today and recorded and today.newest_message() != recorded.newest_message())
