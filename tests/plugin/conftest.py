import json
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

# Plugins that a story does not ask for only slow its processes down.
LEAN = ("-p", "no:hypothesispytest", "-p", "no:langsmith_plugin", "-p", "no:cacheprovider")
HEADER = "import anthropic, pytest\nfrom agent import *\n"


class Project:
    """A user's project in a folder of its own. pytest runs there in another process, as it would for them."""

    def __init__(self, pytester, server):
        self.pytester, self.server, self.path = pytester, server, pytester.path
        self.write("agent.py", Path(__file__).with_name("agent.py").read_text())
        self.settings("")

    def write(self, name, source):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(source), encoding="utf-8")

    def tests(self, source, name="test_agent.py"):
        self.write(name, HEADER + textwrap.dedent(source))

    def settings(self, toml):
        self.write("pyproject.toml", f"[tool.pytest.ini_options]\n[tool.agentreplay]\n{textwrap.dedent(toml)}")

    def edit(self, name, old, new):
        source = (self.path / name).read_text(encoding="utf-8")
        assert old in source
        (self.path / name).write_text(source.replace(old, new), encoding="utf-8")

    def pytest(self, *arguments):
        return self.pytester.runpytest_subprocess(*LEAN, *arguments, timeout=300)

    def record(self, *arguments, mode="all", probe="never"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ANTHROPIC_API_KEY", "dummy-key-4-recording")
            return self._reported(f"--agent-replay-record={mode}", f"--agent-replay-probe={probe}", *arguments)

    def replay(self, *arguments, probe="never"):
        """With no key. No request may reach the server."""
        seen = len(self.server.seen)
        result = self._reported("--agent-replay", f"--agent-replay-probe={probe}", *arguments)
        assert self.server.seen[seen:] == []
        return result

    def files(self, pattern):
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in sorted(self.path.rglob(pattern))}

    def stored(self):
        return self.files("*.json") | self.files("*.prompt")

    def junit(self):
        """Each test case of `junit.xml` with its result."""
        cases = ElementTree.parse(self.path / "junit.xml").iter("testcase")
        return [(case.get("name"), next((part.tag for part in case), "passed")) for case in cases]

    def _reported(self, *arguments):
        """The result gains `report`, `runs` by test name, and `errors`: the failed rules by test name."""
        path = self.path.parent / f"{self.path.name}.json"
        path.unlink(missing_ok=True)
        result = self.pytest(f"--agent-replay-report=json:{path}", *arguments)
        result.report = json.loads(path.read_text()) if path.exists() else {"runs": []}
        result.runs = {run["name"].partition("::")[2]: run for run in result.report["runs"]}
        rules = {
            name: [f["rule"] for f in run["findings"] if f["severity"] == "error"] for name, run in result.runs.items()
        }
        result.errors = {name: failed for name, failed in rules.items() if failed}
        result.text = result.stdout.str()
        return result


@pytest.fixture
def project(pytester, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # an edit within the second would not be seen
    return Project(pytester, server)


@pytest.fixture
def dummy_key(monkeypatch):
    """For a story whose tests call a model with no cassette. They are lent no key."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-0000")
