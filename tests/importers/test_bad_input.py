import gzip

import pytest

from agentreplay.core.errors import InputError
from agentreplay.importers import NotARecording, logs, source
from tests.importers.samples import FORMATS, log, read, vcrpy, vcrpy_answering

MB = source.MB
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
ALIAS_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))
DEEP = "[" * 100_000

REFUSED = {
    "lfs": ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n", "Git LFS pointer"),
    "cut-log": (log() + log()[:60], "line 2: cut: its end is missing"),
    "bad-line": (log() + '{"a" 1}\n', "line 2: invalid JSON at column 6"),
    "bad-url": (log(url="https://[host"), "line 1: Invalid IPv6 URL"),
    "zip": (b"PK\x03\x04...", "unzip it first"),
    "cut-json": (FORMATS["har"][:200], r"line \d+, column .*truncated"),
    "cut-yaml": (vcrpy().partition('"messages')[0], r"line \d+: .*truncated"),
    "cut-between-fields": (vcrpy().partition("  response:")[0], "interaction 1: .*`response`"),
    "cut-before-status": (vcrpy().partition("    status:")[0], "interaction 1: .*truncated"),
    "cut-toml": (FORMATS["cassetter-toml"][:-9], "invalid TOML"),
    "cut-gzip": (gzip.compress(log().encode())[:-12], "gzip data is truncated"),
    "unpaired": (FORMATS["langchain"].partition("responses:")[0] + "responses: []", "interaction 1: .*response"),
    "latin-1-log": (log().encode() + log().encode("latin-1"), "line 2: not UTF-8"),
    "utf-16": (vcrpy().encode("utf-16"), "line 1 is not UTF-8"),
    "line-is-no-object": (log() + "[1]\n", "line 2: each line"),
    "wrong-type": (log(status="fine"), "line 1: .*status"),
    "deep-json": (DEEP, "nested more than 200"),
    "deep-log": (log() + '{"request":' + DEEP, "line 2: .*nested more than 200"),
    "deep-yaml": ("- " * 300, "line 1: nested more than 200"),
    "very-deep-yaml": ("a: " + DEEP, "line 1: .*nest"),
    "deep-toml": ("a = " + DEEP, "nested more than 200"),
    "deep-toml-key": ("a." * 50_000 + "a = 1", "nested more than 200"),
    "alias-bomb": (ALIAS_BOMB, "aliases expand"),
    "alias-chain": (ALIAS_CHAIN, "nested more than 200"),
    "alias-loop": ("a: &a [*a]", "refers to nothing"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_bad_input_is_refused_with_its_place(fault):
    data, message = REFUSED[fault]
    with pytest.raises(InputError, match=f"^sample.*{message}") as caught:
        read(data)
    assert not isinstance(caught.value, NotARecording)


@pytest.mark.parametrize("layout", ["log", "vcrpy", "har", "cassetter-toml"])
def test_merge_conflicts_are_named(layout):
    first, rest = FORMATS[layout].split("\n", 1)
    with pytest.raises(InputError, match="sample, line 2: merge-conflict"):
        read(f"{first}\n<<<<<<< HEAD\n{rest}=======\n{rest}>>>>>>> other\n")


def test_a_recording_may_quote_conflict_markers():
    assert len(read(FORMATS["cassetter-toml"] + 'note = """\n<<<<<<< HEAD\n"""\n')) == 1


@pytest.mark.parametrize(
    "data",
    ["", '{"name": "app"}', '{"a": 1}\n' * 2000, "[1, 2]", "# hello\n[project]\nname = 'a'", "a: !Ref b\n---\nc: 2"],
    ids=["empty", "json", "lines", "array", "toml", "yaml"],
)
def test_other_documents_are_told_apart_from_damaged_ones(data):
    with pytest.raises(NotARecording, match="sample: not a cassette"):
        read(data)


def test_yaml_tags_run_nothing(tmp_path):
    with pytest.raises(NotARecording):
        read(f"a: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert not (tmp_path / "made").exists()


def test_a_gzip_bomb_is_refused():
    with pytest.raises(InputError, match="sample: expands more than 300 times"):
        read(gzip.compress(b" " * 10 * MB) * 1000)


def test_a_gzip_bomb_in_a_body_is_refused():
    with pytest.raises(InputError, match="interaction 1: a compressed body expands"):
        read(vcrpy_answering(gzip.compress(bytes(source.MAX_LINE + 1), 1)))


def test_size_limits(monkeypatch):
    monkeypatch.setattr(source, "MAX_DOCUMENT", MB)
    monkeypatch.setattr(logs, "MAX_LINE", MB)
    with pytest.raises(InputError, match="larger than the limit of 1 MB"):
        read(vcrpy() + "#" * MB)
    with pytest.raises(InputError, match="line 2: longer than the limit of 1 MB"):
        read(log() + log(url="x" * MB))
    assert len(read(log(url="x" * (MB // 2)) * 4)) == 4
