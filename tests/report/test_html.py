"""The page as a browser lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from agentreplay.core.model.verdict import Run, Verdict
from agentreplay.report import render
from tests.report.samples import hostile, mixed, run, turn

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),  # it will not start as root otherwise
]
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)], box = (node) => node.getBoundingClientRect();
document.body.dataset.result = JSON.stringify((() => { %s })());
</script>"""


@pytest.fixture
def browse(tmp_path):
    """Runs a script in the page and returns its result. The page's policy is taken out, or no script would run."""
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")

    def browse(verdict, script, *, width=1200, dark=False):
        page = tmp_path / "report.html"
        page.write_text(re.sub("<meta http-equiv.*?>", "", render("html", verdict)) + PROBE % script, encoding="utf-8")
        options = [f"--window-size={width},900", f"--blink-settings=preferredColorScheme={int(not dark)}"]
        command = [chromium, *FLAGS, *options, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
        return json.loads(html.unescape(re.search('data-result="(.*?)"', dom)[1]))

    return browse


def test_bars_and_marks_are_drawn_to_scale(browse):
    script = """
        const bars = all(".bar"), full = box(bars[3]), at = (node) => (box(node).left - full.left) / full.width * 8000;
        return [bars.map((bar) => box(bar).width / full.width * 8000), [...bars[1].children].map(at)];
    """
    sizes, offsets = browse(Verdict(runs=[run(broken=True)]), script)
    assert sizes == pytest.approx([5000, 6000, 7000, 8000], abs=10)
    layers, breakpoints, broke_at = [0, 1500, 4000], [1500, 4000, 6000], 3000
    assert offsets == pytest.approx([*layers, *breakpoints, broke_at], abs=70)


def test_the_diff_is_a_click_away(browse):
    script = """
        const marked = () => all("[popover] mark").filter((mark) => mark.checkVisibility()).map((m) => m.textContent);
        const before = marked();
        all(".request button")[0].click();
        return [before, marked()];
    """
    assert browse(mixed(), script) == [[], ["4:07", "5:08"]]


@pytest.mark.parametrize(("width", "dark"), [(1200, False), (500, True)])
def test_200_turns_fit_the_window_in_either_scheme(browse, width, dark):
    script = """
        const dot = box(all("circle")[199]), row = box(all(".request")[199]), page = document.documentElement;
        return {
            overflow: page.scrollWidth - page.clientWidth,
            aligned: row.top < dot.top && dot.bottom < row.bottom,
            dark: getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128,
        };
    """
    found = browse(Verdict(runs=[run("tests/" * 40, turns=200, broken=True)]), script, width=width, dark=dark)
    assert found == {"overflow": 0, "aligned": True, "dark": dark}


def test_prompt_text_stays_text(browse):
    script = 'return [all("script, img, [onclick]").length, document.title, all(".name")[0].textContent];'
    foreign, title, name = browse(hostile(), script)
    assert foreign == 1  # the probe
    assert title.startswith("Prompt cache failed")
    assert '<script>document.title="x"</script>' in name


def test_a_fork_branches_off_its_parent_and_a_subagent_stands_alone():
    requests = [
        turn(1),
        turn(2, conversation="main/title", role="fork"),
        turn(3, conversation="search", parent=None),
        turn(4, parent=1),
    ]
    page = render("html", Verdict(runs=[run(requests=requests)]))
    assert re.findall(r"<h4>(\w+)", page) == ["main", "search"]
    assert re.findall(r'<circle cx="(\d+)"', page) == ["6", "18", "6", "6"]


@pytest.mark.parametrize("verdict", [Verdict(), Verdict(runs=[Run(name="no requests")]), mixed()])
def test_the_page_loads_nothing(verdict):
    page = render("html", verdict)
    assert "default-src 'none'" in page
    assert not re.findall(r'<script|<link|src=|url\(|@import|href="[^#]', page)


def test_a_plain_run_does_not_load_the_renderers():
    code = "import sys, agentreplay.report.terminal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"agentreplay.report.html", "agentreplay.report.markdown"} & set(loaded)
