"""Verdicts to render, made by hand so that these tests need no analysis."""

from agentreplay.core.model.finding import Finding
from agentreplay.core.model.verdict import RequestResult, Run, Tokens, Verdict

HOSTILE = (
    "::error::x\n  ::stop-commands::x\r::warning::x ##[error]x \x1b[2J\x9b\ud800\u202e"
    '</style><script>document.title="x"</script><img src=x onerror=x>" onclick="x\n'
    "```\n# x\n````\n| a \\| b | [x](//x) @x %0A `"
)


def leak(**changes):
    fields = {
        "rule": "timestamp-leak",
        "severity": "error",
        "message": "a time in the system prompt changes between turns",
        "request": 2,
        "requests": [2, 3, 4],
        "path": "system[0].text",
        "line": 41,
        "excerpt": ["- Current time: 2027-01-02 10:14:07", "+ Current time: 2027-01-02 10:15:08"],
        "lost_tokens": 41_312,
        "dollars": 0.1423,
        "sent_from": "myagent/loop.py:88",
        "clock_reads": ["myagent/prompt.py:18"],
        "help": "keep the prefix fixed and send the time in the next message, as a <system-reminder>",
    }
    return Finding(**fields | changes)


def turn(number, *, broken=False, **changes):
    """Each adds 1,000 tokens to a prompt of 4,000. A broken one reads the tools alone."""
    total = 4000 + 1000 * number
    possible = total - 1000 if number > 1 else 0
    read = min(possible, 1500) if broken else possible
    fields = {
        "number": number,
        "conversation": "main",
        "parent": number - 1 or None,
        "model": "claude-sonnet-4-5",
        "total_tokens": total,
        "read_tokens": read,
        "write_tokens": total - read,
        "possible_tokens": possible,
        "estimated": False,
        "layers": [("tools", 1500), ("system", 2500), ("messages", total - 4000)],
        "breakpoints": [1500, 4000, total],
        "broke_at": 3000 if broken and number > 1 else None,
    }
    return RequestResult(**fields | changes)


def run(name="tests/test_agent.py::test_plan", *, turns=4, broken=False, **changes):
    fields = {
        "name": name,
        "mode": "replayed",
        "requests": [turn(number, broken=broken) for number in range(1, turns + 1)],
        "findings": [leak(requests=list(range(2, turns + 1)))] if broken else [],
        "baseline": Tokens.sum(turn(number).tokens for number in range(1, turns + 1)),
        "location": "tests/test_agent.py:12",
    }
    return Run(**fields | changes)


def mixed():
    edited = Finding(
        rule="layer-changed",
        severity="error",
        message="layer `system` differs from its snapshot",
        excerpt=["  You are a coding agent.", "- Be brief.", "+ Be thorough.", "+ "],
        lost_tokens=2500,
        dollars=0.009,
        one_off=True,
        help="accept it with\npytest --agent-replay --snapshot-update",
    )
    small = Finding(rule="below-minimum", severity="warning", message="the prompt is too short to cache", request=1)
    forked = run("tests/test_agent.py::test_title", findings=[small], baseline=None)
    forked.requests.append(turn(5, conversation="main/title", role="fork", parent=3, write_tokens=0))
    forked.requests.append(turn(6, parent=4))
    runs = [forked, run("tests/test_agent.py::test_edit", findings=[edited]), run(broken=True)]
    return Verdict(runs=runs, notices=["wrote report.json"])


def hostile(text=HOSTILE):
    """`text` in every place that holds a string."""
    strings = dict.fromkeys(["rule", "message", "path", "sent_from", "help"], text)
    found = [
        leak(
            **strings, severity=level, excerpt=[f"- {text}", f"+ x{text}", f" {text}"], notes=[text], clock_reads=[text]
        )
        for level in ("error", "warning", "note")
    ]
    requests = [
        turn(1, conversation=text, model=text, vendor=text, layers=[(text, 5000)]),
        turn(2, conversation=f"{text}/{text}", role="fork", broken=True),
    ]
    runs = [run(text, mode=mode, requests=requests, findings=found, location=text) for mode in ("file", "watched")]
    return Verdict(runs=runs, findings=found, notices=[text])


def crowd(size, *, distinct=False):
    """Failing tests, with one cause among them or one each."""
    return Verdict(
        runs=[
            run(f"tests/test_agent.py::test_{at}", broken=True, findings=[leak(line=at + 1 if distinct else 1)])
            for at in range(size)
        ]
    )
