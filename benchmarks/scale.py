"""How the commands grow: each is timed on one input and on one ten times as large.

    python -m benchmarks.scale [MEGABYTES]      the large request log's size; 1000 by default

Times are CPU seconds of the whole process, and memory is its peak.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import yaml

from agentreplay.http.body import Pieces
from agentreplay.http.exchange import Exchange, Request, Response
from agentreplay.redaction import Redactor
from agentreplay.storage import cassettes
from benchmarks.workload import MARK, SYSTEM, TOOLS, prose

URL = "https://api.anthropic.com/v1/messages"
FILLER = prose("filler", 1700)


def traffic(conversations: int, turns: int, *, leaky: bool = False) -> Iterator[tuple[dict, dict]]:
    histories = [[{"role": "user", "content": f"Start on part {n}."}] for n in range(conversations)]
    for turn in range(turns):
        system = [*SYSTEM, {"type": "text", "text": f"It is {turn // 60}:{turn % 60:02}."}] if leaky else SYSTEM
        for n, history in enumerate(histories):
            call = {"type": "tool_use", "id": f"toolu_{n}_{turn}", "name": "tool_0", "input": {"path": "x"}}
            request = {"model": "claude-sonnet-4-6", "messages": history, "system": system, "tools": TOOLS} | MARK
            yield request, {"id": f"msg_{n}_{turn}", "role": "assistant", "content": [call]}
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": f"{n} {turn} {FILLER}"}
            history += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def write(path: Path, pairs: Iterator[tuple[dict, dict]]) -> None:
    with path.open("w") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps({"request": a, "url": URL, "response": b}) + "\n" for a, b in pairs)
        elif path.suffix == ".json":
            pieces = Pieces()
            exchanges = [
                Exchange(request=Request("POST", URL, {}, pieces.of(a)), response=Response(200, json=b))
                for a, b in pairs
            ]
            file.write(cassettes.dumps(cassettes.Cassette("test", datetime.now(UTC), exchanges), Redactor()))
        elif path.suffix == ".har":
            entries = [
                {
                    "request": {"method": "POST", "url": URL, "postData": {"text": json.dumps(a)}},
                    "response": {"status": 200, "content": {"text": json.dumps(b)}},
                }
                for a, b in pairs
            ]
            json.dump({"log": {"entries": entries}}, file, indent=1)
        else:
            interactions = [
                {
                    "request": {"method": "POST", "uri": URL, "body": json.dumps(a), "headers": {}},
                    "response": {"status": {"code": 200}, "body": {"string": json.dumps(b)}, "headers": {}},
                }
                for a, b in pairs
            ]
            yaml.dump({"interactions": interactions}, file, Dumper=yaml.CSafeDumper)


def measure(label: str, path: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "agentreplay", *arguments]
    process = subprocess.Popen(command, cwd=path.parent, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == ("leak" in label), label
    seconds, size = usage.ru_utime + usage.ru_stime, path.stat().st_size / 1e6
    print(
        f"{label:44} {size:7.1f} MB {seconds:6.2f} s {size / seconds:5.0f} MB/s {usage.ru_maxrss / 1000:5.0f} MB peak",
        flush=True,
    )


def main(folder: Path, megabytes: int) -> None:
    inputs = [("jsonl", megabytes // 20 * scale, 29, False) for scale in (1, 10)]
    inputs += [("jsonl", 1, turns, leaky) for leaky in (False, True) for turns in (200, 632)]  # ten times the bytes
    inputs += [("jsonl", count, 1, False) for count in (1000, 10_000)]
    inputs += [(suffix, count, 29, False) for suffix in ("json", "har", "yaml") for count in (3, 30)]
    for suffix, conversations, turns, leaky in inputs:
        path = folder / f"traffic.{suffix}"
        # In a process of its own, since a child's peak memory starts from its parent's.
        if not (writer := os.fork()):
            write(path, traffic(conversations, turns, leaky=leaky))
            os._exit(0)
        os.waitpid(writer, 0)
        label = f"{conversations} x {turns} turns{', a leak' * leaky}"
        measure(f"check {suffix}, {label}", path, "check", path.name, "--report=json:result.json")
        if turns == 29 and suffix == "jsonl":
            for format_ in ("md", "html"):
                measure(
                    f"report {format_}, {label}",
                    folder / "result.json",
                    "report",
                    "result.json",
                    f"--report={format_}:out",
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
