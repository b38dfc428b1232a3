import pytest

from agentreplay.core.text import visible
from agentreplay.core.volatile import same_message, volatility

CHANGES = {
    "time": [
        ("2027-01-02T10:14:07.123456+00:00", "2027-01-02T10:15:08+00:00"),
        ("2027-01-02 10:14", "2027-01-03 09:15"),
        ("9:59 AM", "10:00 AM"),
        ("Saturday, January 2, 2027", "Sunday, 3 February 2028"),
        ("Sat Jan  2 10:14:07 2027", "Sat Jan  2 10:15:08 2027"),
        ("01/02/2027", "01/03/2027"),
        ("1798890000.25", "1798890061.25"),
        ("20270102T101407Z", "20270102T101508Z"),
        ("3 minutes ago", "2 hours ago"),
    ],
    "order": [
        ("alpha, beta, gamma", "gamma, alpha, beta"),
        ("- a\n- b", "- b\n- a"),
        ('{"a":1,"b":2}', '{"b":2,"a":1}'),
    ],
    "value": [
        ("6f1c2a9e-3b7d-4c55-9a10-8e2f4d6b7c01", "b03e77d4-91aa-4f08-8c3e-52d9e0a1f6b2"),
        ("run_6f1c2a9e", "run_b03e77d4"),
        ("/tmp/tmpa8x/work", "/tmp/tmpq_z/work"),
        ("<Tool at 0x7f3a2c1d9e50>", "<Tool at 0x7f3a2c1d0000>"),
    ],
    None: [
        ("worker 1", "worker 2"),
        ("a b", "a  b"),
        ("careful at 10:14", "thorough at 10:15"),
        ("version 1.2.3", "version 1.2.4"),
        ("you may", "you march"),
    ],
}


@pytest.mark.parametrize(("kind", "old", "new"), [(kind, *pair) for kind, pairs in CHANGES.items() for pair in pairs])
def test_a_change_is_named_for_what_it_is(kind, old, new):
    old, new = (f"Released 2020-01-01.\nNote: {side} here.\nEnd" for side in (old, new))
    assert volatility(old, new) == kind


def test_drift_sets_times_ids_and_folders_aside():
    assert same_message("/home/a/app/x.py at 10:14", "/srv/ci/app/x.py at 11:15")
    assert not same_message("fix the bug", "add a test")


def test_invisible_characters_are_spelled_out():
    assert visible("a\u200b\x1b[0m\r\nb \n\ud83d é ") == "a<U+200B><U+001B>[0m<U+000D>\nb<U+0020>\n<U+D83D> é<U+0020>"


def test_a_change_is_seen_with_the_whole_of_a_long_id_around_it():
    assert volatility(f"id {'a1' * 90}0 end", f"id {'a1' * 90}1 end") == "value"
