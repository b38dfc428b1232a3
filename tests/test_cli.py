import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentreplay import check
from agentreplay.app import explain, settings
from agentreplay.cli import main
from agentreplay.core.errors import InputError
from agentreplay.core.rules import RULES
from tests.core.requests import TOOLS, body, history, turns
from tests.importers.samples import URL

BROKEN = [*turns(2), body(history(2), tools=TOOLS[:1])]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(name, requests):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(request) + "\n" for request in requests))
    return name


def test_the_exit_code_and_the_report_come_from_one_verdict(capsys):
    assert main(["check", log("good.jsonl", turns(3))]) == 0
    assert main(["check", "good.jsonl", "--fail-under", "90%"]) == 1
    assert main(["check", log("bad.jsonl", BROKEN), "--report", "json:out/result.json"]) == 1
    report = json.loads(Path("out/result.json").read_text())
    [finding] = report["runs"][0]["findings"]
    assert (report["passed"], finding["rule"], finding["request"], finding["path"]) == (
        False,
        "tools-changed",
        3,
        "tools[1]",
    )
    assert finding["dollars"] == pytest.approx(finding["lost_tokens"] * (3.75 - 0.3) / 1e6)
    assert "tool `edit` was removed" in capsys.readouterr().out
    assert main(["report", "out/result.json"]) == 1


def test_one_bad_file_hides_no_other(capsys):
    log("logs/bad.jsonl", BROKEN)
    Path("logs/cut.jsonl").write_text(Path("logs/bad.jsonl").read_text()[:-50])
    Path("logs/package.json").write_text('{\n"name": "x"\n}')
    assert main(["check", "logs", "absent.jsonl"]) == 2
    out = capsys.readouterr().out
    assert all(
        words in out for words in ("cut.jsonl, line 3", "tools-changed", "passed over 1 file", "absent.jsonl: No such")
    )


def test_a_log_with_no_model_request_is_no_pass(capsys):
    assert main(["check", log("other.jsonl", [{"request": {"q": 1}, "url": "https://a.invalid/search"}])]) == 1
    assert "nothing-checked" in capsys.readouterr().out


def test_standard_input():
    data = "".join(json.dumps(request) + "\n" for request in BROKEN)
    done = subprocess.run(
        [sys.executable, "-m", "agentreplay", "check", "-"], input=data, text=True, capture_output=True, check=False
    )
    assert (done.returncode, done.stderr) == (1, "")


def test_the_project_s_settings_apply_however_the_file_was_saved():
    Path("pyproject.toml").write_bytes(b'\xef\xbb\xbf[tool.agentreplay]\r\n\r\nrules = {tools-changed = "warning"}\r\n')
    assert main(["check", log("bad.jsonl", BROKEN)]) == 0


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("fail_under = 0.9", "fail_under: 0.9 is ambiguous"),
        ("fail_under = 120", "between 0 and 100"),
        ("fail-under = 90", "did you mean `fail_under`"),
        ("rules = {tool-changed = 'off'}", "did you mean `tools-changed`"),
        ("rules = {cassette-missing = 'off'}", "always fails"),
        ("models = {prod = 'claude-sonet-5'}", "not a known model"),
        ("redact = ['(']", "regular expression"),
        ("forks = [{name = 'title'}]", "needs `caller` or `prompt`"),
        ("layers = [{name = 'a', scope = 'globl'}]", "layers.0.scope"),
        ("clock_step = ", "line 2"),
    ],
)
def test_a_bad_setting_is_named(toml, words):
    Path("pyproject.toml").write_text(f"[tool.agentreplay]\n{toml}\n")
    with pytest.raises(InputError, match=r"pyproject\.toml") as raised:
        settings.load(Path.cwd())
    assert words in str(raised.value)
    assert main(["check", "anything"]) == 2


def test_explain(capsys):
    assert main(["explain"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(RULES)
    assert main(["explain", "cold-fork"]) == 0
    out = capsys.readouterr().out
    assert all(heading in out for heading in ("Why:", "Bad:", "Good:", "Fix:"))
    with pytest.raises(SystemExit, match="2"):
        main(["explain", "cold-frok"])
    assert "did you mean `cold-fork`" in capsys.readouterr().err


def test_the_rules_page_is_current():
    assert (Path(__file__).parents[1] / "docs/rules.md").read_text(encoding="utf-8") == explain.page()


def test_the_python_function_gives_the_commands_verdict():
    assert check(Path(log("good.jsonl", turns(3)))).passed
    assert not check("good.jsonl", fail_under=90).passed
    assert [finding.rule for finding in check(log("bad.jsonl", BROKEN)).runs[0].errors] == ["tools-changed"]


def test_runs_of_one_name_from_two_packages_are_both_merged():
    for name, requests in (("good", turns(3)), ("bad", BROKEN)):
        main(["check", log("agent.jsonl", requests), "--report", f"json:{name}.json"])
    assert main(["report", "good.json", "bad.json"]) == main(["report", "bad.json", "good.json"]) == 1


def test_a_key_that_only_a_header_reveals_is_not_shown(capsys):
    key = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
    requests = [*turns(2), body(history(2), system=f"use {key}")]
    sent = {"method": "POST", "url": URL, "headers": [{"name": "x-api-key", "value": key}]}
    entries = [
        {"request": sent | {"postData": {"text": json.dumps(request)}}, "response": {"status": 200}}
        for request in requests
    ]
    main(["check", log("agent.har", [{"log": {"entries": entries}}])])
    shown = capsys.readouterr().out
    assert ("use <secret-1>" in shown, key in shown) == (True, False)
