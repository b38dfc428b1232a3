import os

import pytest

from tests.standin import StandIn

AMBIENT = ("ANTHROPIC_", "OPENAI_", "AWS_", "GOOGLE_", "GCLOUD_", "AZURE_", "CLOUD_ML_", "GEMINI_")
AMBIENT += ("GITHUB_", "PYTEST_XDIST_", "PYTHONHASHSEED")


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(AMBIENT) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    with StandIn() as running:
        yield running
