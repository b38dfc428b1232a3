import statistics

import pytest

from tests.reference import measures

pytestmark = pytest.mark.skipif(not measures.FOLDER, reason="AGENTREPLAY_REFERENCE does not name the reference data")


def test_every_case_gets_its_verdict_rule_and_request():
    cases = list(measures.cases())
    assert cases
    assert {name: given for name, _, given in cases} == {name: expected for name, expected, _ in cases}


def test_every_log_about_loss_gets_its_verdict():
    unmet = dict(measures.fault_logs("loss"))
    assert unmet
    assert {name: keys for name, keys in unmet.items() if keys} == {}


def test_a_long_claude_code_session_has_one_cold_fork_and_a_healthy_restart():
    run = measures.check(measures.RECORDINGS / "long/claude-code-compaction.jsonl.xz")
    assert [(error.rule, error.requests) for error in run.errors] == [("cold-fork", [34])]
    assert [run.requests[number - 1].conversation for number in (6, 34, 58)] == ["main", "main/fork", "main"]


def test_every_total_of_a_long_codex_session_is_believed():
    run = measures.check(measures.RECORDINGS / "long/codex-session.jsonl.xz")
    reported = [request for request in run.requests if request.reported]
    assert len(reported) == 140
    assert [request.number for request in reported if request.total_tokens != request.reported.total] == []


def test_every_recording_opens_and_its_usage_is_read_exactly():
    usages = list(measures.usages())
    assert usages
    assert [name for name, truth, found in usages if truth != found] == []


@pytest.mark.parametrize(("shown", "points", "misses"), [("totals", 2, 0), ("nothing", 5, 1)])
def test_simulated_reads_agree_with_claudes(shown, points, misses):
    scored = measures.scored(shown)
    assert scored
    assert len([pair for pair in scored if abs(pair.gap) > points]) <= misses


def test_the_token_estimate_holds_on_repositories_it_was_not_fitted_on():
    deciles = statistics.quantiles(measures.token_errors(measures.token_samples(held_out=True)), n=10)
    assert deciles[4] < 0.05
    assert deciles[8] < 0.2


def test_the_provider_never_read_what_an_error_says_was_lost():
    """A recording may start warm, so the provider can have read as much as it did for the first request."""
    blamed = []
    for recording in measures.lines("truth.jsonl"):
        run = measures.check(measures.RECORDINGS / recording["file"])
        reads = {request.number: request.reported.read if request.reported else 0 for request in run.requests}
        blamed += [(run, error, reads) for error in run.errors if error.lost_tokens]
    assert blamed
    assert [run.name for run, error, reads in blamed if reads[error.request] > reads[run.requests[0].number]] == []
