"""Starting a probe process: the user's own pytest command, with a job."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest

from agentreplay.probe.job import Job, Observation, observations_file
from agentreplay.session.ipc import unpack

_GRACE = 20  # seconds that a child may take, on top of what `_SLOWDOWN` allows
_SLOWDOWN = 5
_NOT_INHERITED = ("COV_CORE_", "COVERAGE_PROCESS_", "PYTEST_XDIST_", "PYTEST_CURRENT_TEST", "GITHUB_STEP_SUMMARY")


class Launcher:
    """Runs one job at a time, each with a temporary folder of its own."""

    def __init__(self, config: pytest.Config, variable: str, seconds: float) -> None:
        """A child finds its job's file in the environment's `variable`. `seconds` is how long the tests took here."""
        self._config, self._variable = config, variable
        self.timeout = _GRACE + _SLOWDOWN * seconds
        self.trouble = ""
        """Why the last child may have left a test out."""

    def run(self, job: Job) -> dict[str, Observation]:
        """By test. One that the child did not get to is absent."""
        with tempfile.TemporaryDirectory(prefix="agentreplay-", ignore_cleanup_errors=True) as name:
            job_file = Path(name, "job.json")
            job_file.write_bytes(msgspec.json.encode(job))
            observations_file(job_file).touch()
            self.trouble = self._start_and_wait(job, job_file)
            written = observations_file(job_file).read_text().split("\n")[:-1]
        return {seen.test: seen for seen in (unpack(line, Observation) for line in written)}

    def _start_and_wait(self, job: Job, job_file: Path) -> str:
        folder = job_file.parent
        (folder / "tmp").mkdir()
        environment = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder / "tmp"))
        environment |= {self._variable: str(job_file), "PYTHONHASHSEED": str(1000 + job.seed)}
        try:
            with (folder / "log").open("wb") as log:
                status = subprocess.run(
                    self._command(job, folder),
                    cwd=self._config.invocation_params.dir,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=self.timeout,
                    check=False,
                ).returncode
        except subprocess.TimeoutExpired:
            return f"it hung, and was stopped after {self.timeout:.0f} s"
        last_lines = (folder / "log").read_text(errors="replace").strip().splitlines()[-3:]
        return "\n".join([f"it exited with status {status} without running this test", *last_lines])

    def _command(self, job: Job, folder: Path) -> list[str]:
        config = self._config
        arguments = [argument for argument in map(str, config.invocation_params.args) if argument != "--"]
        arguments.append(f"--basetemp={folder / 'pytest'}")
        if config.pluginmanager.has_plugin("cacheprovider"):
            arguments += ["-o", f"cache_dir={folder / 'cache'}"]
        if hasattr(config.option, "numprocesses"):
            arguments.append("-n0")
        if hasattr(config.option, "no_cov"):
            arguments.append("--no-cov")
        if not job.assertions:
            arguments.append("--assert=plain")
        return [sys.executable, "-m", "pytest", *arguments]
