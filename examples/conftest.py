import os
import shutil
from pathlib import Path

import pytest
from anthropic import Anthropic
from coding_agent import Agent
from mistakes import MISTAKES

MISTAKE = os.environ.get("MISTAKE")


def pytest_configure():
    if MISTAKE and MISTAKE not in MISTAKES:
        raise pytest.UsageError(f"MISTAKE={MISTAKE} is not one of: {', '.join(MISTAKES)}")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(Path(__file__).with_name("sample_project"), tmp_path / "project")


@pytest.fixture
def agent(project):
    kind = MISTAKES[MISTAKE] if MISTAKE else Agent
    with Anthropic() as client:
        yield kind(client, project, approve=lambda plan: True)
