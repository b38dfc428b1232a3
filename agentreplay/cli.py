"""The `agentreplay` command. It exits with 0 if the check passed, 1 if it failed, and 2 for unusable input."""

from __future__ import annotations

import argparse
import gc
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from agentreplay.app import explain, gate, settings
from agentreplay.app.check import check_files, merge
from agentreplay.core.accepted import Acceptance
from agentreplay.core.errors import InputError
from agentreplay.core.model.verdict import Run, Verdict
from agentreplay.core.rules.unchecked import FILE_UNUSABLE
from agentreplay.core.text import visible
from agentreplay.http.exchange import Exchange
from agentreplay.report import terminal
from agentreplay.storage import accepted

T = TypeVar("T")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if arguments.command == "explain":
        print(explain.explain(arguments.rule) if arguments.rule else explain.index())
        return 0
    try:
        return _judge(arguments)
    except InputError as error:
        print(f"agentreplay: {visible(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python reports it again when it exits
        return 141


def _judge(arguments: argparse.Namespace) -> int:
    gc.set_threshold(50_000)  # a long log builds millions of objects that stay, and the collector would rescan them
    project = settings.load(Path.cwd())
    verdict = (
        check_files(arguments.paths, project, _Progress().watch)
        if arguments.command == "check"
        else merge(arguments.paths)
    )
    gate.apply_gates(verdict, project, arguments.fail_under)
    if arguments.command == "report":
        _accept_floors(verdict)
    summary = terminal.summary(
        verdict,
        width=shutil.get_terminal_size((120, 24)).columns,
        verbosity=arguments.verbose - arguments.quiet,
        color=sys.stdout.isatty() and not os.environ.get("NO_COLOR"),
        detail=True,
    )
    encoding = sys.stdout.encoding or "utf-8"
    print(summary.encode(encoding, "replace").decode(encoding), flush=True)
    for annotation in gate.publish(verdict, arguments.report, Path.cwd()):
        print(annotation)
    if arguments.command == "check" and any(f.rule == FILE_UNUSABLE.id for run in verdict.runs for f in run.findings):
        return 2
    return 0 if verdict.passed else 1


def _accept_floors(verdict: Verdict) -> None:
    here = Path.cwd()
    if file := next(filter(Path.exists, (folder / accepted.NAME for folder in (here, *here.parents))), None):
        acceptance = Acceptance(accepted.load(file, str(file)).get(accepted.SUITE, ()))
        verdict.findings = acceptance.apply(Run(name="", findings=verdict.findings)).findings


class _Progress:
    """Silent for quick work. On a terminal it keeps to one line; in a log it adds one now and then."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._next = time.monotonic() + (0.5 if self._live else 2)
        self._count = 0

    def watch(self, name: str, exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
        shown = False
        for exchange in exchanges:
            self._count += 1
            if (now := time.monotonic()) >= self._next:
                self._next, shown = now + (0.2 if self._live else 5), self._live
                line = f"{self._count:,} requests read, now in {visible(name)[-50:]}"
                print(f"\r\x1b[K{line}" if self._live else f"{line}\n", end="", file=sys.stderr, flush=True)
            yield exchange
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _argument(convert: Callable[[str], T]) -> Callable[[str], T]:
    """argparse shows a converter's own message only for its own error type."""

    def converted(text: str) -> T:
        try:
            return convert(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return converted


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentreplay", description="Check that an LLM agent keeps its prompt cache.")
    parser.add_argument("--version", action="version", version=version("pytest-agent-replay"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, metavar, purpose in (
        ("check", "PATH", "check cassettes and request logs: files, folders, or - for standard input"),
        ("report", "RESULT.json", "merge the JSON reports of CI shards, then gate and render them"),
    ):
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.add_argument("paths", nargs="+", metavar=metavar)
        command.add_argument(
            "--fail-under", type=_argument(settings.percentage), metavar="PERCENT", help="floor for the total hit rate"
        )
        command.add_argument(
            "--report",
            type=_argument(lambda option: gate.destination(option, Path())),
            action="append",
            default=[],
            metavar="FORMAT:PATH",
            help="write a json, md or html report; repeatable",
        )
        command.add_argument("-v", "--verbose", action="count", default=0, help="list every run and conversation")
        command.add_argument("-q", "--quiet", action="count", default=0, help="leave out the table")
    command = commands.add_parser("explain", help="explain a rule, or list them all")
    command.add_argument("rule", nargs="?", type=_argument(settings.known_rule), metavar="RULE")
    return parser
