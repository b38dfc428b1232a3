"""A run's requests as bars of text. ASCII, because CI logs and Windows pipes are often not UTF-8."""

from agentreplay.core.model.verdict import RequestResult, Run
from agentreplay.core.text import count
from agentreplay.report import escaping, wording

_LABEL = 24


def draw(run: Run, *, width: int = 76, limit: int | None = 12) -> list[str]:
    """At most `limit` requests: those around the first that each error hit, then the last and the first ones."""
    requests = run.requests
    largest = max((request.total_tokens for request in requests), default=0)
    if largest <= 0:
        return []
    shown = sorted(_by_interest(run)[:limit])
    hit = {number for finding in run.errors for number in wording.hit_requests(finding)}
    labels = {at: f"{requests[at].number:>4} {_label(requests[at])}" for at in shown}
    label_width, size_width = max(map(len, labels.values())), len(f"{largest:,}")
    room = min(max(width - label_width - size_width - 6, 10), 48)

    lines, following = ["     = read   # written   . uncached   ! error"], 0
    for at in [*shown, len(requests)]:
        if at > following:
            lines.append(f"     ({count(at - following, 'more request')})")
        if at < len(requests):
            request = requests[at]
            bar, mark = _bar(request, room / largest), " !" * (request.number in hit)
            lines.append(f"{labels[at]:<{label_width}}  {bar:<{room}}  {request.total_tokens:>{size_width},}{mark}")
        following = at + 1
    return lines


def _by_interest(run: Run) -> list[int]:
    places = {request.number: at for at, request in enumerate(run.requests)}
    breaks = [places[finding.request] for finding in run.errors if finding.request in places]
    end = len(run.requests)
    wanted = [*breaks, *(at + step for at in breaks for step in (-1, 1)), end - 1, *range(end)]
    return [at for at in dict.fromkeys(wanted) if 0 <= at < end]


def _label(request: RequestResult) -> str:
    role = f" ({request.role})" if request.role in ("retry", "prewarm", "failed") else ""
    return wording.shorten(escaping.line(request.conversation + role), _LABEL)


def _bar(request: RequestResult, scale: float) -> str:
    scale = max(scale, 1 / max(request.total_tokens, 1))  # a small request still gets one character
    ends = request.read_tokens, request.read_tokens + request.write_tokens, request.total_tokens
    read, cached, total = (round(min(end, request.total_tokens) * scale) for end in ends)
    return ("=" * read).ljust(cached, "#").ljust(total, ".")
