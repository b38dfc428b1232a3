"""A run's requests in HTML: a bar for each, in prompt order, beside the branches that they lie on."""

from collections.abc import Iterator, Mapping, Sequence

from agentreplay.core.model.verdict import RequestResult, Run, percent
from agentreplay.core.text import count
from agentreplay.report import overview, wording
from agentreplay.report.markup import Html, tag

_LANE, _LANES = 12, 3  # pixels between branches, and how many lie side by side
_DENSE = 40  # from this many requests on, rows are thinner


def draw(run: Run, badges: Mapping[int, Sequence[Html]]) -> Iterator[Html]:
    """`badges` go beside the requests with those numbers. All the bars of a run share one scale."""
    largest = max((request.total_tokens for request in run.requests), default=0)
    height = 26 if len(run.requests) < _DENSE else 16
    trees, lanes = _trees(run.requests)
    for name, requests in trees.items():
        row = overview.requests_row(name, requests, run)
        models = ", ".join(dict.fromkeys(request.model for request in requests if request.model))
        facts = [models, count(len(requests), "request"), wording.rates(row.tokens)]
        rows = (
            _row(request, name, largest, badges.get(request.number, ()), named=at == 0)
            for at, request in enumerate(requests)
        )
        yield tag(
            "section.tree",
            tag("h4", name, tag("span", " · ".join(filter(None, facts)))),
            tag("div.requests", _branches(requests, lanes, height), rows, style=f"--row:{height}px"),
        )


def _trees(requests: Sequence[RequestResult]) -> tuple[dict[str, list[RequestResult]], dict[str, int]]:
    """Each conversation together with its forks, and how many steps each of those lies from its trunk."""
    trees: dict[str, list[RequestResult]] = {}
    trunks: dict[str, str] = {}
    lanes: dict[str, int] = {}
    seen: dict[int | None, str] = {}
    for request in requests:
        name = request.conversation
        if name not in trunks:
            parent = seen.get(request.parent)
            trunks[name] = name if parent is None else trunks[parent]
            lanes[name] = 0 if parent is None else min(lanes[parent] + 1, _LANES - 1)
        seen[request.number] = name
        trees.setdefault(trunks[name], []).append(request)
    return trees, lanes


def _branches(requests: Sequence[RequestResult], lanes: Mapping[str, int], height: int) -> Html:
    points: dict[int | None, tuple[int, int]] = {}
    edges, dots = [], []
    for at, request in enumerate(requests):
        x, y = 6 + lanes[request.conversation] * _LANE, at * height + height // 2
        if request.parent in points:
            from_x, from_y = points[request.parent]
            edges.append(f"M{from_x} {from_y}V{y - height}Q{from_x} {y} {x} {y}")
        points[request.number] = x, y
        dots.append(tag(f"circle.{request.role}", cx=x, cy=y, r=3))
    size = {"width": _LANE * _LANES, "height": len(requests) * height}
    return tag("svg", tag("path", d="".join(edges)), dots, aria_hidden="true", **size)


def _row(request: RequestResult, trunk: str, largest: int, badges: Sequence[Html], *, named: bool) -> Html:
    branch = request.conversation.removeprefix(f"{trunk}/") if request.conversation != trunk else ""
    label = branch or (request.role if request.role != "turn" else "")
    return tag(
        "div.request",
        tag("span.number", str(request.number)),
        tag("span.branch", label, title=f"{request.role}: {request.conversation}" if label else None),
        tag("div.track", [_bar(request, largest, named=named)] if request.total_tokens else []),
        tag("span.figure", f"{'~' * request.estimated}{request.total_tokens:,}" if request.total_tokens else ""),
        tag("span.figure", percent(request.tokens.hit_rate) if request.total_tokens else ""),
        tag("span.badges", badges),
    )


def _bar(request: RequestResult, largest: int, *, named: bool) -> Html:
    total, read, written = request.total_tokens, request.read_tokens, request.write_tokens
    layers = (
        tag("span", name if named else "", style=f"width:{share(size, total)}", title=f"{name}: {count(size, 'token')}")
        for name, size in request.layers
        if size
    )
    marks = [("breakpoint", "cache breakpoint", offset) for offset in request.breakpoints]
    if request.broke_at is not None:
        marks.append(("break", f"differs from request {request.parent}", request.broke_at))
    return tag(
        "div.bar",
        layers,
        (
            tag(f"i.{kind}", style=f"left:{share(at, total)}", title=f"{text} at token {at:,}")
            for kind, text, at in marks
        ),
        style=f"width:{share(total, largest)};--read:{share(read, total)};--cached:{share(read + written, total)}",
        role="img",
        aria_label=f"{read:,} read, {written:,} written, {total - read - written:,} uncached",
    )


def share(part: int, whole: int) -> str:
    """As a CSS length."""
    return f"{min(max(part, 0), whole) / whole if whole else 0:.2%}"
