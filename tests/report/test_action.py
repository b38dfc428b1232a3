"""The GitHub Action's script, and the workflows that use it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("floor", "shard", "extra"),
    [("", "false", []), ("85", "true", ["--agent-replay-fail-under=85", "--agent-replay-shard"])],
)
def test_the_action_hands_its_inputs_to_pytest_and_fails_with_it(tmp_path, floor, shard, extra):
    script = yaml.safe_load((ROOT / "action.yml").read_bytes())["runs"]["steps"][0]["run"]
    (tmp_path / "pytest.py").write_text("import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(3)")
    output = tmp_path / "output"
    inputs = {"ARGS": '-k "not slow" $HOME', "FAIL_UNDER": floor, "NAME": "one", "SHARD": shard}
    env = os.environ | inputs | {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(output)}

    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True)

    folder = Path(output.read_text().strip().removeprefix("reports="))
    reports = [f"--agent-replay-report={kind}:{folder / f'one.{kind}'}" for kind in ("json", "md", "html")]
    assert json.loads(result.stdout) == ["--agent-replay", *reports, *extra, "-k", "not slow", "$HOME"]
    assert result.returncode == 3


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_our_workflow_and_those_of_the_manual_pass_actionlint():
    manual = (ROOT / "docs/ci.md").read_text(encoding="utf-8").replace("OWNER/agentreplay@COMMIT", "./")
    workflows = [*re.findall(r"```yaml\n(name:.*?)```", manual, re.DOTALL)]
    workflows.append((ROOT / ".github/workflows/ci.yml").read_text(encoding="utf-8"))
    assert len(workflows) == 3
    for workflow in workflows:
        command = ["actionlint", "-stdin-filename", ".github/workflows/ci.yml", "-"]
        result = subprocess.run(command, input=workflow, cwd=ROOT, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout
