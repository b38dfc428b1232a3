"""Agreement with reference data, which is kept outside the repository in the folder that `AGENTREPLAY_REFERENCE` names.

It holds `cases/` and `faults/logs/` with `expected.json`, and `recordings/` with `truth.jsonl` and `tokens.jsonl`.
"""

import json
import os
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from agentreplay import importers, providers
from agentreplay.app.analysis import Analysis, Interpreter
from agentreplay.app.settings import Settings
from agentreplay.core.model.call import Usage
from agentreplay.core.model.verdict import RequestResult
from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Request

FOLDER = os.environ.get("AGENTREPLAY_REFERENCE", "")
CASES, RECORDINGS = Path(FOLDER, "cases"), Path(FOLDER, "recordings")
FAULTS = Path(FOLDER, "faults", "logs")

# How much of the recorded usage the simulator is shown.
SHOWN = {
    "all": lambda usage: usage,
    "totals": lambda usage: usage and Usage(usage.total),
    "nothing": lambda usage: None,
}


class Pair(NamedTuple):
    """A request as simulated, beside what its provider reported."""

    file: str
    truth: dict
    simulated: RequestResult

    @property
    def reported(self):
        return reported(self.truth)

    @property
    def gap(self):
        """Points by which the simulated share read from the cache is above the reported one."""
        return 100 * (self.simulated.tokens.hit_rate - self.reported.read / self.reported.total)


def lines(name):
    return [json.loads(line) for line in (RECORDINGS / name).read_bytes().splitlines()]


def check(path, shown="all"):
    analysis = Analysis(Settings())
    with path.open("rb") as stream:
        for exchange in importers.read(stream, path.name, Pieces()):
            if call := analysis.add(exchange):
                call.reply = structs.replace(call.reply, usage=SHOWN[shown](call.reply.usage))
    return analysis.conclude(path.name, "file", (), ())[0]


def cases():
    """Each case's expected verdict, and the one given in the same terms."""
    for name, expected in json.loads((CASES / "expected.json").read_bytes()).items():
        run = check(CASES / name)
        given = {"passes": run.passed} | (
            {"rule": run.errors[0].rule, "request": run.errors[0].request} if run.errors else {}
        )
        yield name, expected, {key: given.get(key) for key in expected}


def fault_logs(topic):
    """Each log of a topic, with the expectations that its verdict does not meet."""
    for name, expected in json.loads((FAULTS / "expected.json").read_bytes()).items():
        if expected.pop("topic") == topic:
            run = check(FAULTS / name)
            yield name, {key: wanted for key, wanted in expected.items() if not _EXPECTATIONS[key](run, wanted)}


_EXPECTATIONS = {
    "passes": lambda run, wanted: run.tokens.total and run.passed == wanted,
    "rule": lambda run, wanted: any(error.rule in wanted.split("|") for error in run.errors),
    "errors_at": lambda run, wanted: sorted({number for error in run.errors for number in error.requests}) == wanted,
    "ceiling_at_least": lambda run, wanted: run.ceiling >= wanted,
    "efficiency_at_least": lambda run, wanted: run.efficiency >= wanted,
    "totals": lambda run, wanted: [request.total_tokens for request in run.requests] == wanted,
}


def reported(truth):
    if truth.get("input_tokens") is None:
        return None
    read, written = truth.get("cache_read") or 0, truth.get("cache_write") or 0
    return Usage(truth["input_tokens"] + (0 if truth["api"].startswith("openai") else read + written), read, written)


def usages():
    """Each recording's usage by request, as its provider reported it and as it is read here."""
    for recording in lines("truth.jsonl"):
        requests = check(RECORDINGS / recording["file"]).requests
        found = [r.reported and Usage(r.reported.total, r.reported.read, r.reported.written) for r in requests]
        yield recording["file"], [reported(truth) for truth in recording["requests"]], found


def pairs(shown):
    for recording in lines("truth.jsonl"):
        if "suspect_usage" not in recording["features"]:
            run = check(RECORDINGS / recording["file"], shown)
            for truth, simulated in zip(recording["requests"], run.requests, strict=True):
                if reported(truth):
                    yield Pair(recording["file"], truth, simulated)


def scored(shown):
    """The Claude requests whose read was written within their own recording."""
    return [pair for pair in pairs(shown) if pair.truth["scored"]]


def token_samples(*, held_out):
    """Split by repository, every other one in alphabetical order, so that no project's prompts are on both sides."""
    samples = lines("tokens.jsonl")
    repositories = sorted({sample["repo"] for sample in samples}, key=str.lower)[not held_out :: 2]
    return [sample for sample in samples if sample["repo"] in repositories]


def prompt_of(sample):
    body = Pieces().of({"model": sample["model"]} | sample["request"])
    return Interpreter(providers.Readers({})).prompt(Request("POST", "/v1/messages", {}, body))


def token_errors(samples):
    """Each estimate's distance from the reported total, as a fraction of that."""
    return [abs(prompt_of(sample).estimated_total / sample["total_input_tokens"] - 1) for sample in samples]
