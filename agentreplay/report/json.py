"""The JSON report. It holds the whole verdict, so that the reports of CI shards can be merged and judged again."""

import json
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agentreplay.core.errors import InputError
from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import Run, Verdict
from agentreplay.http import jsontext

FORMAT = 1


def render(verdict: Verdict) -> str:
    report = {"format": FORMAT, **_with_figures(verdict), "runs": [_with_figures(run) for run in verdict.runs]}
    return json.dumps(report, indent=2, default=msgspec.to_builtins) + "\n"


def _with_figures(subject: Verdict | Run) -> dict[str, Any]:
    tokens = subject.tokens
    return {
        "passed": subject.passed,
        "hit_rate": tokens.hit_rate,
        "ceiling": tokens.ceiling,
        "efficiency": tokens.efficiency,
        **msgspec.structs.asdict(subject),
        "findings": [_with_source(finding) for finding in subject.findings],
    }


def _with_source(finding: Finding) -> dict[str, Any]:
    return {**msgspec.structs.asdict(finding), "source": finding.source}


# What a file must hold beyond the fields and types of a `Verdict`.
_Count = Annotated[int, Meta(ge=0, le=2**53)]


class _Request(Struct):
    total_tokens: _Count
    read_tokens: _Count
    write_tokens: _Count
    possible_tokens: _Count = 0


class _Finding(Struct):
    excerpt: list[Annotated[str, Meta(min_length=1)]] = []


class _Run(Struct):
    passed: bool
    requests: list[_Request]
    findings: list[_Finding]


class _Report(Struct):
    passed: bool
    runs: list[_Run]


class _Version(Struct):
    format: int


def parse(data: bytes, name: str) -> Verdict:
    try:
        return _verdict(jsontext.loads(data))
    except (ValueError, msgspec.ValidationError, InputError) as error:
        raise InputError(f"{name}: not a usable agentreplay report: {error}") from None


def _verdict(document: Any) -> Verdict:
    version = msgspec.convert(document, _Version).format
    if version != FORMAT:
        advice = "; upgrade agentreplay" if version > FORMAT else ""
        raise InputError(f"it has format {version}, and this version reads format {FORMAT}{advice}")
    report, verdict = msgspec.convert(document, _Report), msgspec.convert(document, Verdict)
    for stated, run in zip(report.runs, verdict.runs, strict=True):
        if run.passed and not stated.passed:
            run.completed = False
    if verdict.passed and not report.passed:
        raise InputError("`$.passed` is false, but it holds no failed run and no error")
    return verdict
