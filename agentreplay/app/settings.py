"""`[tool.agentreplay]`, and the arguments of the `agent_replay` marker."""

from __future__ import annotations

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from agentreplay.core.errors import InputError
from agentreplay.core.layers import LayerSpec, Scope
from agentreplay.core.rules import RULES, can_be_allowed, unchecked
from agentreplay.providers.models import Overrides, find_model

_SECTION = re.compile(r"^\s*(\[[\w.:-]*agent[-_.]?replay\])", re.IGNORECASE | re.MULTILINE)


def percentage(value: object) -> float:
    try:
        number = float(str(value).strip().removesuffix("%"))
    except ValueError:
        raise ValueError(f"{value!r} is not a percentage, such as 90 or '90%'") from None
    if 0 < number <= 1 and "%" not in str(value):
        raise ValueError(f"{value} is ambiguous: write {number * 100:g} or '{number:g}%'")
    if not 0 <= number <= 100:
        raise ValueError(f"{value} is not between 0 and 100")
    return number


def suggestion(word: str, choices: Iterable[str]) -> str:
    near = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean `{near[0]}`?" if near else ""


def known_rule(rule: str) -> str:
    if rule not in RULES:
        raise ValueError(f"there is no rule `{rule}`{suggestion(rule, RULES)}")
    return rule


def adjustable_rule(rule: str) -> str:
    if RULES[known_rule(rule)] in unchecked.RULES and rule.startswith(("cassette", "file")):
        raise ValueError(f"`{rule}` always fails, since the test cannot be replayed")
    return rule


def allowable_rule(rule: str) -> str:
    if not can_be_allowed(known_rule(rule)):
        raise ValueError(f"`{rule}` is not about a request, so it cannot be allowed; see `agentreplay explain {rule}`")
    return rule


def _known_model(name: str) -> str:
    if not find_model(name, {}).known:
        raise ValueError(f"`{name}` is not a known model")
    return name


Percentage = Annotated[float, BeforeValidator(percentage)]
Seconds = Annotated[float, Field(ge=0, le=1e8)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key `{key}`{suggestion(key, cls.model_fields)}")
        return values

    @classmethod
    def parse(cls, values: object, place: str) -> Self:
        if values == {}:
            return cls.model_construct()  # spares every project without settings the building of a schema
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
            raise InputError(
                f"{place}: {key}{': ' if key else ''}{problem['msg'].removeprefix('Value error, ')}"
            ) from None


class LayerSetting(_Table):
    name: Annotated[str, Field(pattern=r"^\S(.*\S)?$")]
    scope: Scope
    at: Annotated[str, Field(pattern=r"^(tools|system|messages|input)(\[\d+\](\.content\[\d+\])?)?$")] | None = None
    starts_with: str | None = None

    def spec(self) -> LayerSpec:
        return LayerSpec(self.name, self.scope, self.at, self.starts_with)


def _layers_by_name(value: Any) -> Any:
    """`{base = "global"}` is short for `[{name = "base", scope = "global"}]`."""
    if not isinstance(value, Mapping):
        return value
    return [{"name": name, **(v if isinstance(v, Mapping) else {"scope": v})} for name, v in value.items()]


Layers = Annotated[tuple[LayerSetting, ...], BeforeValidator(_layers_by_name)]


class ForkSetting(_Table):
    name: str
    kind: Literal["fork", "compaction"] = "fork"
    caller: Annotated[str, Field(pattern=r"^[\w.]+:[\w.<>]+$")] | None = None
    prompt: Annotated[str, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _needs_a_match(self) -> Self:
        if not (self.caller or self.prompt):
            raise ValueError("a fork needs `caller` or `prompt`")
        return self


class ModelSetting(_Table):
    like: Annotated[str, AfterValidator(_known_model)] | None = None
    minimum: Annotated[int, Field(ge=0)] | None = None
    window: Annotated[int, Field(gt=0)] | None = None
    lookback: Annotated[int, Field(gt=0)] | None = None
    keeps_thinking: bool | None = None


class Settings(_Table):
    cassette_dir: str = "cassettes"
    fail_under: Percentage | None = None
    min_efficiency: Percentage | None = None
    max_drop: Annotated[float, BeforeValidator(lambda v: str(v).removesuffix("%")), Field(ge=0, le=100)] = 2
    layers: Layers = ()
    forks: tuple[ForkSetting, ...] = ()
    rules: dict[Annotated[str, AfterValidator(adjustable_rule)], Literal["error", "warning", "note", "off"]] = {}
    models: dict[str, Annotated[ModelSetting, BeforeValidator(lambda v: {"like": v} if isinstance(v, str) else v)]] = {}
    redact: tuple[re.Pattern[str], ...] = ()
    watch_hosts: tuple[str, ...] = ()
    clock: Literal["time-machine", "freezegun"] = "time-machine"
    clock_step: Seconds = 61
    upstream: Annotated[str, Field(pattern=r"^https?://")] = "https://api.anthropic.com"

    @property
    def overrides(self) -> Overrides:
        return {name: model.model_dump(exclude_none=True) for name, model in self.models.items()}


class MarkOptions(_Table):
    fail_under: Percentage | None = None
    min_efficiency: Percentage | None = None
    cassette: Annotated[str, BeforeValidator(str)] | None = None
    layers: Layers | None = None
    clock_step: Seconds | None = None
    probe: bool = True
    allow: dict[Annotated[str, AfterValidator(allowable_rule)], Annotated[str, Field(pattern=r"\S")]] = {}
    """The reason for each rule that the test may break."""

    @model_validator(mode="before")
    @classmethod
    def _allow_as_the_fixture_does(cls, values: dict[str, Any]) -> dict[str, Any]:
        """`allow="rule", reason="why"` is `allow={"rule": "why"}`."""
        if not isinstance(rules := values.get("allow"), str | list | tuple):
            return values
        if not (reason := (values := dict(values)).pop("reason", None)):
            raise ValueError('an allowance needs a reason: allow={"rule": "the reason"}')
        return values | {"allow": dict.fromkeys([rules] if isinstance(rules, str) else rules, reason)}

    @property
    def gates(self) -> bool:
        return self.fail_under is not None or self.min_efficiency is not None


def load(folder: Path, otherwise: Settings | None = None) -> Settings:
    """From the nearest `pyproject.toml` at or above `folder` that has our table."""
    for path in (parent / "pyproject.toml" for parent in (folder, *folder.parents)):
        if path.is_file():
            try:
                document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            except (OSError, ValueError, RecursionError) as error:
                raise InputError(f"{path}: {error}") from None
            tables = dict(_tables_like_ours(document))
            ours = tables.pop("tool.agentreplay", None)
            if tables:
                raise InputError(f"{path}: [{next(iter(tables))}] is not read; did you mean [tool.agentreplay]?")
            if ours is not None:
                return Settings.parse(ours, f"{path}, [tool.agentreplay]")
    return otherwise or Settings.parse({}, "")


def refuse_misplaced(path: Path) -> None:
    """Raise InputError if a file of pytest's other than `pyproject.toml` has a section for us, which is never read."""
    if path.name != "pyproject.toml" and (found := _SECTION.search(path.read_text("utf-8-sig", "replace"))):
        raise InputError(f"{path}: {found[1]} is not read; move it to [tool.agentreplay] in pyproject.toml")


def _tables_like_ours(table: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """Our table, and any with a similar name and a key like ours. A dependency's table has the name alone."""
    for name, inner in table.items():
        if path + name == "tool.agentreplay":
            yield path + name, inner
        elif isinstance(inner, Mapping):
            bare = re.sub(r"pytest|tools?|ini_options|[^a-z]", "", (path + name).lower())
            similar = difflib.get_close_matches(bare, ["agentreplay"], cutoff=0.75)
            if similar and any(difflib.get_close_matches(key, Settings.model_fields, cutoff=0.8) for key in inner):
                yield path + name, inner
            elif path.count(".") < 3:
                yield from _tables_like_ours(inner, f"{path}{name}.")
