"""What the stand-in says to the example agent. `python -m tests.example_script` records the example's cassettes."""

import os
import subprocess
import sys
from pathlib import Path

from tests.conftest import AMBIENT
from tests.standin import StandIn, blocks, tag

ROOT = Path(__file__).parents[1]


def say(text):
    return {"type": "text", "text": f"[scripted stand-in] {text}"}


def call(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_standin_{tag([name, arguments])}", "name": name, "input": arguments}


def tool_search(name):
    search = f"srvtoolu_standin_{tag(name)}"
    found = {
        "type": "tool_search_tool_search_result",
        "tool_references": [{"type": "tool_reference", "tool_name": name}],
    }
    return [
        {"type": "server_tool_use", "id": search, "name": "tool_search_tool_regex", "input": {"pattern": name}},
        {"type": "tool_search_tool_result", "tool_use_id": search, "content": found},
    ]


# By the start of a task, the replies to it in order.
REPLIES = {
    "A 10% discount": [
        [say("Looking for the discount code."), call("search", pattern="discount")],
        [call("read_file", path="pricing.py")],
        [call("edit_file", path="pricing.py", old="cents - percent", new="cents * (100 - percent) // 100")],
        [say("`discounted` in pricing.py took the percentage off as cents. It now takes off that share.")],
    ],
    "Rename pricing.py": [
        [say("Planning first."), call("enter_plan_mode")],
        [call("explore", question="Which files refer to pricing.py or import from it?")],
        [call("exit_plan_mode", plan="1. Move pricing.py to money.py.\n2. Change the import in invoice.py.")],
        [*tool_search("move_file"), call("move_file", path="pricing.py", to="money.py")],
        [call("read_file", path="invoice.py")],
        [call("edit_file", path="invoice.py", old="from pricing import", new="from money import")],
        [say("pricing.py is now money.py, and invoice.py imports from it.")],
    ],
    "Which files refer to": [
        [say("Searching for the name."), call("search", pattern="pricing")],
        [call("read_file", path="invoice.py")],
        [say("Only invoice.py imports it.\n- invoice.py:5 imports `discounted` and `with_tax`.")],
    ],
    "Give this conversation a title": [[say("Rename pricing to money")]],
    "Raise the tax rate": [
        [say("Reading the pricing rules."), call("read_file", path="pricing.py")],
        [call("edit_file", path="pricing.py", old="TAX_PERCENT = 20", new="TAX_PERCENT = 21")],
        [say("`TAX_PERCENT` in pricing.py is now 21.")],
    ],
    "Add the shipping charge": [
        [call("search", pattern="SHIPPING"), call("read_file", path="invoice.py")],
        [
            call("edit_file", path="invoice.py", old="import discounted", new="import SHIPPING_CENTS, discounted"),
            call(
                "edit_file",
                path="invoice.py",
                old="(subtotal, discount_percent))",
                new="(subtotal, discount_percent)) + SHIPPING_CENTS",
            ),
        ],
        [say("`total` in invoice.py now adds `SHIPPING_CENTS` after tax.")],
    ],
    "This conversation is about to be replaced": [
        [say("Tax went from 20% to 21% in pricing.py. `total` in invoice.py adds 495 cents of shipping after tax.")]
    ],
    "Write both changes up": [
        [call("write_file", path="CHANGELOG.md", text="- Add 4.95 EUR of shipping after tax.\n- Raise tax to 21%.\n")],
        [say("CHANGELOG.md lists both changes.")],
    ],
}


def script(body):
    answered = 0
    for message in reversed(body["messages"]):
        answered += message["role"] == "assistant"
        opening = blocks(message["content"])[0].get("text", "")
        for task, replies in REPLIES.items():
            if opening.startswith(task):
                return replies[answered]
    raise LookupError("the example has a task that REPLIES lacks")


def record(root):
    ambient = (*AMBIENT, "MISTAKE")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(ambient) and not k.lower().endswith("_proxy")}
    with StandIn(script) as server:
        environment = kept | {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy-key-4-recording"}
        command = [sys.executable, "-m", "pytest", "examples", "--agent-replay-record=all", "--snapshot-update"]
        return subprocess.run(command, cwd=root, env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(record(ROOT))
