"""What is removed from text and parsed JSON, and what is left alone."""

import base64
import json
import random
import re
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agentreplay.redaction import Redactor
from benchmarks.secrets import WRAPPERS, misses, planted

quick = settings(derandomize=True, max_examples=300, deadline=None, database=None)

KEY = "sk-" + "ant-api03-" + "madeUp123"
HEX = "a1b2c3d4" * 3
BEGIN, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))


def test_planted_secrets_are_removed():
    total, missed = misses(seed=100)
    assert len(missed) <= total * 0.02


@pytest.mark.parametrize(
    ("spelling", "secret"),
    [
        ("use § now", KEY),
        ("key\x1b[32m§\x1b[0m.", KEY),
        (r'"key\u001b[32m§\u001b[0m"', KEY),
        (r"b'keys:\n§\n'", "AK" + "IA" + "MADEUP" * 2 + "4567"),
        ("/login?next=%2Fa%3Ftoken%3D§%26b%3D1", HEX),
        ("Authorization: Bearer §", "abc.def-12345"),
        ("postgres://app:§@db/x", "p%40ss%2Fword"),
        ("https://a.invalid/?v=1&api_key=§&b=2", "abc"),
        ("https://a.invalid/?sig=§", "def"),
        ("DB_PASSWORD=§\nDB_PORT=5432", "c0rrect-horse-battery"),
        ("POSTGRES_PASSWORD: §\nPOSTGRES_USER: postgres", "postgres"),
        ('config: {"password": "§"}', "two words"),
        ('{"password": "§"}', r"a\"b\\c\u00e9\ud83d\ude00"),
        ('password = "§"', r"ab\"cd"),
        ("AWS_SECRET_ACCESS_KEY: §", "abc/defghijkl"),
        ("SECRET_KEY = '§'", "django-insecure-x$3k(9q@w#z7!m2^v0b&n5c8"),
        ("DB_PASSWORD=§\n", "Ie2aL}t9(K1P^u"),
        ("Server=db;Password=§;Encrypt=true", "Pa55w0rd"),
        ('{"authorization_token": "§", "max_tokens": 5}', "plain words"),
        ('{"accessToken": "§"}', "abcdefgh"),
        ('{"password": "§"}', "x"),
        ('{"device_token": "§"}', f"{7919:016x}"),
        ('{"Token": "§"}', "fetched-t0ken-value"),
        ("- RABBITMQ_DEFAULT_PASS=§", "mapletiger"),
        ("keytool -list -storepass §", "mapletiger"),
        ("secret = process.env.JWT_SECRET || '§';", "maple-tiger-harbor"),
        ('os.getenv("DB_PASSWORD", "§")', "mapletiger"),
        ('source.setPassword("§");', "mapletiger"),
        ('var jwtKey = []byte("§")', "maple-tiger-harbor"),
        ("requirepass §", "Dr4G0N_21"),
        ("data:\n  password: §\n", base64.b64encode(b"purple:winterVDT").decode()),
        ('{"password": "§', "cut short"),
        (f'API_KEY="§"\nagain §, and {KEY[:5]}', HEX),
    ],
)
def test_just_the_value_is_replaced(spelling, secret):
    assert Redactor().text(spelling.replace("§", secret)) == spelling.replace("§", "<secret-1>")


@pytest.mark.parametrize(
    "value",
    [
        "the task-runner-with-a-long-name-2 and the bearer of news",
        "token = tokenizer.encode_v2(text)\npassword: str\napi_key = os.environ['KEY']",
        "sorted(items, key=len)",
        "SECRET_KEY = settings.SECRET_KEY\nEOS_TOKEN = tokenizer.eos_token\nAPI_KEY: SecretStr\n",
        "DB_PASSWORD=${DB_PASSWORD}\nAPI_KEY=your-key-here\nTOKEN={{ vault.token }}\nPWD=/home/me",
        'f"postgresql://{user}:{password}@{host}/db"',
        'print("password: " + password + "!")',
        "connect(password=password, token=access_token)",
        "When done print STOP_TOKEN: FINISHED_OK",
        "private_key: Ed25519PrivateKey | Ed448PrivateKey",
        "api_key: Explicitly-provided key, or None",
        "API_KEY=agentreplay-placeholder",
        f'if data.startswith("{BEGIN}"):\n    return load_pem_private_key(data)\n',
        {"token": "information", "from_token": "ethereum", "next_token": HEX, "organization_id": "acme-corp"},
        {"password": {"type": "string", "description": "The password"}, "required": ["password", "address1"]},
        {"signature": HEX, "cache_key": HEX, "key": HEX, "password_file": "/run/secrets/db", "password": 12345},
    ],
)
def test_code_and_data_are_left_alone(value):
    assert Redactor().value(value) == value


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_lines_that_only_mention_secrets_are_left_alone(wrap):
    lines = Path(__file__).with_name("harmless.txt").read_text(encoding="utf-8").splitlines()
    wrapped = [wrap(line.replace("⏎", "\n")) for line in lines]
    assert [text for text in wrapped if Redactor().text(text) != text] == []


@pytest.mark.parametrize("mark", ["", "  7→", "7 | ", "-", "+", "keys/id.pem:7:"])
def test_a_private_key_is_replaced_line_by_line(mark):
    def lines(*body):
        return "".join(f"{mark}{line}\n" for line in [BEGIN, *body, END, "more"])

    assert Redactor().text(lines("MIIEowIBAAKCAQEAmadeUp3", "Zq8=")) == lines("<secret-1>", "<secret-2>")


def test_keys_of_objects_are_cleaned_too():
    assert Redactor().value({KEY: [KEY, f"{KEY}4"]}) == {"<secret-1>": ["<secret-1>", "<secret-2>"]}


def test_a_placeholder_in_the_input_is_not_given_out_again():
    assert Redactor().text(f"<secret-1> {KEY}") == "<secret-1> <secret-2>"


def test_patterns_of_the_user_apply_to_decoded_text_and_spare_placeholders():
    redactor = Redactor([re.compile(r"^ACME-\d+|secret|x*", re.MULTILINE)])
    assert redactor.text(r'["a\nACME-12", "<secret-7>"]') == r'["a\n<secret-1>", "<secret-7>"]'


@pytest.mark.parametrize("others", [0, 500])
@pytest.mark.parametrize("spell", [str, quote, quote_plus, lambda text: json.dumps(text)[1:-1]])
def test_a_known_value_is_found_in_any_spelling(spell, others):
    secret, redactor = 'm4de "up"/é\\value+1', Redactor()
    redactor.learn_environment({"DB_PASSWORD": secret} | {f"API_KEY_{n}": f"{n}{HEX}" for n in range(others)})
    assert redactor.text(f"a{spell(secret)}b {secret}") == "a<secret-1>b <secret-1>"


def test_the_environment_gives_only_values_that_are_no_ordinary_words():
    redactor = Redactor()
    harmless = {"S3_KEY": "reports/2026/q4.csv", "DB_PASSWORD": "postgres", "API_KEY": "agentreplay-placeholder"}
    redactor.learn_environment(harmless)
    redactor.learn_environment(harmless | {"DATABASE_URL": "postgres://app:Summer2026@db"})
    text = " ".join(harmless.values())
    assert redactor.text(f"{text} Summer2026") == f"{text} <secret-1>"


def test_headers_give_their_credentials():
    redactor = Redactor()
    redactor.learn_headers(
        [
            ("X-Api-Key", "opaque-value"),
            ("Authorization", "Bearer dummy-key-4"),
            ("Set-Cookie", f"id={HEX}; Domain=shop123.example.invalid"),
            ("OpenAI-Organization", "org-Zx81Qp07LmT4"),
            ("x-goog-user-project", "billing-agent"),
        ]
    )
    assert redactor.text(f"opaque-value dummy-key-4 {HEX} org-Zx81Qp07LmT4 billing-agent shop123.example.invalid") == (
        "<secret-1> <secret-2> <secret-3> <secret-4> billing-agent shop123.example.invalid"
    )
    assert len(set(redactor.checksums().values())) == 4


def test_base64_is_not_corrupted_by_a_chance_match():
    noise = base64.urlsafe_b64encode(random.Random(0).randbytes(300)).decode()
    value = {"data": f"{noise}-{KEY}{noise}", "url": f"data:image/png;base64,{noise}/{KEY}+", "signature": f"E-{KEY}"}
    assert Redactor().value(value) == value


fragments = st.sampled_from([text for _, text, _ in planted(0)][::7]) | st.sampled_from(
    [*"\"'\\\n ,:={}[]<>&%", "password", "token=", "\\n", "\x1b[0m", "\ud83d", "é", KEY, BEGIN]
)
texts = st.lists(fragments, max_size=6).map("".join)


@quick
@given(texts)
@example(f'password = "Summer2026"{KEY}')
def test_lines_are_kept_and_a_second_pass_changes_nothing(text):
    redactor = Redactor()
    cleaned = redactor.text(text)
    assert cleaned.count("\n") == text.count("\n")
    assert redactor.text(cleaned) == cleaned


@quick
@given(texts, st.integers(1, 4))
def test_nested_json_stays_valid_and_is_cleaned_like_its_text(text, depth):
    nested = text
    for _ in range(depth):
        nested = json.dumps({"content": nested})
    nested = Redactor().text(nested)
    for _ in range(depth):
        nested = json.loads(nested)["content"]
    assert nested == Redactor().text(text)
