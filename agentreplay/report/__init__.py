"""Ways to show a verdict. They decide nothing, and treat every string in it as untrusted text."""

from importlib import import_module

from agentreplay.core.model.verdict import Verdict

FORMATS = {"json": "json", "md": "markdown", "html": "html"}
"""Each file format and its module, which is imported only when asked for."""


def render(format: str, verdict: Verdict) -> str:
    text: str = import_module(f"{__name__}.{FORMATS[format]}").render(verdict)
    return text
