"""`nox` runs the checks that need only Python; `nox --list` shows the rest."""

from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests"]

PYTEST = ("pytest", "-n", "auto", "--dist=worksteal")  # the stories take far longer than the other tests


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, strict mypy on the source, and the import contracts."""
    session.install("-e", ".[lint]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """The test suite, against the built wheel."""
    session.install(".[test]")
    session.run(*PYTEST, *session.posargs)


@nox.session
def frameworks(session: nox.Session) -> None:
    """Real frameworks, cloud clients and other recorders, which are slow to install."""
    session.install(".[test,frameworks]")
    session.run(*PYTEST, "tests/frameworks", *session.posargs)


@nox.session(venv_backend="uv")
def lowest(session: nox.Session) -> None:
    """The test suite with the oldest dependencies that pyproject.toml allows, and an SDK that is on httpx."""
    session.install("--resolution=lowest-direct", "--compile-bytecode", ".[test]")
    session.run(*PYTEST, "--ignore=tests/test_example.py", *session.posargs)  # it needs a newer SDK
    for release in ("8.0.0", "8.1.1"):  # unlike those before and after them, these hook in below httpx
        session.install(f"vcrpy=={release}")
        session.run("pytest", "tests/plugin/test_pointing.py", "-k", "another_recorder")


@nox.session
def bench(session: nox.Session) -> None:
    """Replay speed and cassette size against the floor and the other recorders."""
    session.install(".[test]", "cassetter")
    session.run("python", "-m", "benchmarks.replay", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """Write docs/rules.md from the rules."""
    session.install("-e", ".")
    script = "from agentreplay.app.explain import page; print(page(), end='')"
    Path("docs/rules.md").write_text(session.run("python", "-c", script, silent=True), encoding="utf-8")
