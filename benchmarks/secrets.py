"""Redaction measured both ways: planted secrets that are removed, and real source code that is left alone.

    python -m benchmarks.secrets [FOLDER]      a folder of source code, such as a site-packages

Every miss and every replacement is listed. The secrets are made up from a seed, and the spellings are model-labelled.
"""

import base64
import json
import random
import re
import string
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from agentreplay.redaction import Redactor

BASE62 = string.ascii_letters + string.digits
SOURCES = {".py", ".pyi", ".js", ".c", ".h", ".toml", ".cfg", ".yaml", ".yml", ".md", ".rst"}

# § is the secret. These spellings name a password, so any kind of value must go.
PASSWORDS = r"""
DB_PASSWORD=§
export PGPASSWORD='§'
MYSQL_PWD=§ mysql -u root
password = "§"
self.password: str = '§'
os.environ["DB_PASSWORD"] = "§"
os.getenv("DB_PASSWORD", "§")
connect(host="db", password="§", port=5432)
{'user': 'bob', 'password': '§'}
{"user": "bob", "password": "§"}
password = SecretStr("§")
const dbPassword: string = `§`;
const password = process.env.DB_PASSWORD || '§';
password := "§"
var password string = "§"
Password:    "§",
:password => '§',
define('DB_PASSWORD', '§');
$db_pass = '§';
dataSource.setPassword("§");
private static final String PASSWORD = "§";
public string Password { get; set; } = "§";
const PASSWORD: &'static str = "§";
let password = String::from("§");
db:⏎  password: §⏎  port: 5432
- name: DB_PASSWORD⏎  value: "§"
[{"name": "DB_PASSWORD", "value": "§"}]
password: >-⏎  §
[client]⏎password = §
spring.datasource.password=§
<server><password>§</password></server>
<add key="DbPassword" value="§" />
<user name="admin" password="§"/>
variable "db_password" {⏎  type = string⏎  default = "§"⏎}
ENV DB_PASSWORD §
DB_PASSWORD: ${DB_PASSWORD:-§}
machine example.invalid login bob password §
machine example.invalid⏎  login bob⏎  password §
curl -s -u bob:§ https://example.invalid
mysql -u root -p§ shop
docker login -u bob -p § registry.invalid
tool --password § --verbose
tool --db-password=§
["tool", "--password", "§"]
kubectl create secret generic db --from-literal=password=§
Server=db;User Id=sa;Password=§;Encrypt=true
host=db user=app password=§ dbname=shop
postgresql://app:§@db.invalid:5432/shop
redis://:§@cache:6379
app:§@tcp(db:3306)/shop
CREATE USER bob IDENTIFIED BY '§';
requests.get(url, auth=("bob", "§"))
The password is §
**Password:** §
  SMTP_PASS: '§'  # mail
ARG ADMIN_PASSWORD=§
RUN echo "root:§" | chpasswd
set PASSWORD=§
$env:DB_PASSWORD = "§"
docker run -e MYSQL_ROOT_PASSWORD=§ -d mysql
    environment:⏎      - POSTGRES_PASSWORD=§
helm install x --set auth.rootPassword=§,auth.user=bob
java -Djavax.net.ssl.keyStorePassword=§ -jar a.jar
keytool -list -storepass § -keystore a.jks
openssl rsa -in a.pem -passin pass:§
storePassword '§'
val password: String = "§"
let password: String = "§".to_string();
config.password ||= "§"
ENV['DB_PASSWORD'] ||= '§'
password = ENV.fetch("DB_PASSWORD") { "§" }
'password' => env('DB_PASSWORD', '§'),
props.put("password", "§");
DriverManager.getConnection(url, "root", "§");
builder.username("a").password("§").build()
<property name="password" value="§"/>
<property name="connection.password">§</property>
<input type="password" name="pw" value="§">
password: str = Field(default="§")
parser.add_argument("--password", default="§")
Settings(db_password='§', debug=True)
db = { user = "bob", password = "§" }
master_password         = "§"
{user: bob, password: §}
requirepass §
bindpw §
ansible_become_pass: §
jdbc:mysql://db/shop?user=a&password=§&ssl=true
Driver={SQL};Uid=sa;Pwd={§};
mongodb+srv://app:§@cluster0.invalid/x
ALTER ROLE app WITH LOGIN PASSWORD '§';
wget --user=bob --password='§' http://a.invalid
2027-01-01 INFO login user=bob passwd=§ ok=true
Password for bob: §
Username: admin, Password: §
echo § | docker login --password-stdin
if password == "§":
DB_PASSWORD ?= §
"DefaultConnection": "Host=db;Password=§"
user,password⏎bob,§
const { password = '§' } = options;
declare -x LDAP_BIND_PASSWORD="§"
Environment="DB_PASSWORD=§"
env: [DB_PASSWORD=§, DEBUG=1]
  "Env": ["PATH=/bin", "REDIS_PASSWORD=§"],
# old password: §
// const adminPwd = "§";
@Value("${db.password:§}")
$config['db']['password'] = '§';
config[:password] = '§'
cfg.Password = `§`
map[string]string{"password": "§"}
password: "§".into(),
new Login { UserName = "a", Password = @"§" }
Dim password As String = "§"
(def password "§")
password <- "§"
my $passwd = '§';
local password = '§' -- lua
DATABASES = {"default": {"PASSWORD": "§"}}
monkeypatch.setenv("SMTP_PASSWORD", "§")
page.fill("#password", "§")
user.set_password('§')
User(id=1, password='§')
OrderedDict([('password', '§')])
{\"password\":\"§\"}
curl -d 'user=bob&password=§' http://a.invalid
curl --data '{"password":"§"}' http://a.invalid
http POST a.invalid password=§
psql "postgres://a:§@h/db?sslmode=require"
amqps://guest:§@mq:5671/
terraform apply -var="db_password=§"
az login --service-principal -u a -p § --tenant t
ldapsearch -D cn=admin -w §
Connect-Db -Password "§"
<wsse:Password Type="PasswordText">§</wsse:Password>
<Password>⏎  §⏎</Password>
<entry key="mail.password">§</entry>
wpa_passphrase=§
psk="§"
sasl.jaas.config=PlainLoginModule required username="a" password="§";
  password:   §   # rotate
  - password: &pw §
Temporary password: §. Change it soon.
log in with password `§`
E   AssertionError: assert {'password': '§'} == {}
DB_PASSWORD_PROD=§
(Pdb) p password⏎'§'
$ cat /run/secrets/db_password⏎§
The password for the admin user is §
Log in with admin / § and look around
User.objects.create_superuser("admin", "a@example.invalid", "§")
$db = new mysqli("localhost", "root", "§", "shop");
twine upload -u bob -p § dist/*
"db_password": {⏎  "sensitive": true,⏎  "value": "§"⏎}
{"db_password": {"sensitive": true, "value": "§"}}
"""
# These name a key or a token, which a machine generates.
KEYS = r"""
API_KEY=§
STRIPE_KEY=§
SECRET_KEY_BASE=§
API_KEY_EU=§
api_key   = "§"
client = Client(token="§")
apiKey: '§',
'client_secret' => '§',
#define API_TOKEN "§"
var jwtKey = []byte("§")
aws_secret_access_key = §
//registry.invalid/:_authToken=§
{"auths": {"registry.invalid": {"auth": "§"}}}
users:⏎- user:⏎    client-key-data: §
Authorization: Bearer §
Authorization: Token §
curl -H "X-Api-Key: §" https://example.invalid
req.Header.Set("X-Auth-Token", "§")
Cookie: theme=dark; session=§
https://example.invalid/a?v=1&access_token=§&b=2
https://example.invalid/a?X-Amz-Signature=§
grant_type=refresh&refresh_token=§
<SecretAccessKey>§</SecretAccessKey>
AccountName=shop;AccountKey=§;EndpointSuffix=core
API_KEY = (⏎    "§"⏎)
{"api_keys": ["§"]}
tests/test_a.py::test_login[token=§]
openai.api_key = "§"
headers = {"Authorization": f"Bearer §"}
headers: { 'x-api-key': '§' },
> PRIVATE-TOKEN: §
Ocp-Apim-Subscription-Key: §
npm config set //r.invalid/:_authToken §
aws configure set aws_secret_access_key §
gh secret set DEPLOY --body §
vault login §
Your new API key: §
export const TOKEN = '§' as const
static const char *api_key = "§";
ClientSecret: aws.String("§"),
.bearer_auth("§")
data:⏎  tls.key: §
kind: Secret⏎data:⏎  database: §
APP_KEY=base64:§
SENTRY_DSN=https://§@o1.ingest.invalid/2
https://oauth2:§@git.invalid/a.git
https://a.invalid/cb#access_token=§&type=bearer
WEBHOOK_SECRET	§
| api_key | § |
_auth = §
<ApiKey>§</ApiKey>
jwt.sign(payload, "§")
secretOrKey: "§"
hmac_key=b"§"
oauth_token: §
GITHUB_TOKEN: §
TWILIO_AUTH_TOKEN = '§'
consumerSecret: "§",
dd_app_key: §
--header 'authorization: bearer §'
Authorization: Basic §
proxy_set_header X-Api-Key §;
xhr.setRequestHeader('Authorization', 'Bearer ' + '§')
new AuthenticationHeaderValue("Bearer", "§")
new BasicAWSCredentials("id", "§")
AzureKeyCredential("§")
Fernet(b'§')
Set-Cookie: sid=§; HttpOnly
cookies={"sessionid": "§"}
wss://a.invalid/ws?apikey=§
<meta-data android:name="com.geo.API_KEY" android:value="§"/>
<string name="maps_api_key">§</string>
kubeadm join h:6443 --token §
npmAuthToken: "§"
:rubygems_api_key: §
SecretString: §
{"Name": "/app/api_key", "Type": "SecureString", "Value": "§"}
signing_secret: §
token: str | None = "§"
private readonly apiKey = '§';
Token:⏎    §
CREATE STAGE s CREDENTIALS=(AWS_SECRET_KEY='§')
localStorage.setItem('jwt', '§')
>>> settings.SECRET_KEY⏎'§'
In [4]: os.environ["API_KEY"]⏎Out[4]: '§'
$ echo $API_TOKEN⏎§
Your new access token is:⏎⏎  §
Incorrect API key provided: §
I rotated the secret, the new one is §
let key = env::var("API_KEY").unwrap_or("§".to_string());
crypto.createHmac('sha256', '§')
mvn sonar:sonar -Dsonar.login=§
wandb login §
https://example.invalid/weather?q=Paris&appid=§
"""
BARE = "§\nuse § from now on\nclient = Client('§')\nhttps://example.invalid/§/info"

WRAPPERS: dict[str, Callable[[str], str]] = {
    "plain": str,
    "numbered": lambda text: "".join(f"{n:>4}→{line}\n" for n, line in enumerate(text.split("\n"), 9)),
    "grep": lambda text: "".join(f"src/app.cfg:{n}:{line}\n" for n, line in enumerate(text.split("\n"), 9)),
    "diff": lambda text: "@@ -1 +1 @@\n" + "".join(f"+{line}\n" for line in text.split("\n")),
    "colour": lambda text: "".join(f"\x1b[32m{line}\x1b[0m\r\n" for line in text.split("\n")),
    "json": lambda text: json.dumps({"stdout": f"first\n{text}\nlast"}),
    "json twice": lambda text: json.dumps({"arguments": json.dumps({"content": f"first\n{text}\n"})}),
    "log": lambda text: "INFO got " + json.dumps({"stdout": f"first\n{text}\n"}),
    "bytes": lambda text: repr(f"first\n{text}\n".encode()),
}


def planted(seed: int) -> Iterator[tuple[str, str, list[str]]]:
    """Each case's spelling, its text, and the parts that must not survive."""
    rng = random.Random(seed)

    def some(length: int, alphabet: str = BASE62) -> str:
        return "".join(rng.choices(alphabet, k=length))

    def keys() -> list[str]:
        return [
            some(32),
            some(40, "0123456789abcdef"),
            some(24, string.ascii_lowercase + string.digits),
            base64.b64encode(rng.randbytes(32)).decode(),
            str(uuid.UUID(int=rng.getrandbits(128))),
        ]

    def passwords() -> list[str]:
        word = rng.choice(["Summer", "Dragon", "Marmalade", "Falcon"])
        return [
            f"{word}{some(4, string.digits)}",
            f"{word}!{some(2, string.digits)}x",
            f"{some(6)}#{some(4)}*7",
            some(16),
        ]

    def vendors() -> list[str]:
        prefixes = ["sk-ant-api03", "sk-proj", "sk", "glpat", "xoxb", "xai"]
        return [
            *(f"{prefix}-{some(48)}" for prefix in prefixes),
            *(f"{prefix}_{some(36)}" for prefix in ["ghp", "sk_live", "hf", "npm", "gsk", "whsec"]),
            "AKIA" + some(16, string.ascii_uppercase + "234567"),
            "AIza" + some(35),
            f"eyJ{some(20)}.eyJ{some(40)}.{some(43)}",
            f"SG.{some(22)}.{some(43)}",
        ]

    for spellings, secrets in [(PASSWORDS, passwords), (KEYS, keys), (BARE, vendors)]:
        for spelling in spellings.strip().split("\n"):
            for secret in secrets():
                yield spelling, spelling.replace("⏎", "\n").replace("§", secret), [secret[:6], secret[-6:]]
    for label in ["", "RSA ", "EC ", "OPENSSH "]:
        lines = [base64.b64encode(rng.randbytes(size)).decode() for size in (48, 48, 48, 8)]
        armour = [f"-----{edge} {label}PRIVATE KEY-----" for edge in ("BEGIN", "END")]
        yield "PEM", "\n".join([armour[0], *lines, armour[1]]), [line[2:10] for line in lines]


def misses(seed: int) -> tuple[int, list[tuple[str, str]]]:
    """The number of cases, and the spelling and wrapper of each that kept a part of its secret."""
    total, missed = 0, []
    for spelling, text, parts in planted(seed):
        for name, wrap in WRAPPERS.items():
            cleaned = Redactor().text(wrap(text))
            total += 1
            if any(part in cleaned for part in parts):
                missed.append((spelling, name))
    return total, missed


def measure_planted() -> None:
    results = [misses(seed) for seed in range(5)]
    total, missed = sum(count for count, _ in results), Counter(miss for _, some in results for miss in some)
    for (spelling, wrapper), times in missed.items():
        print(f"missed {times}x, {wrapper}: {spelling}")
    print(f"{total - missed.total():,} of {total:,} planted secrets removed ({1 - missed.total() / total:.2%})")


def measure_source(folder: Path) -> None:
    lines = changed = size = 0
    started = time.process_time()
    paths = [path for path in sorted(folder.rglob("*")) if path.suffix in SOURCES and path.is_file()]
    for path in paths:
        text = path.read_text(errors="replace")
        size, lines = size + len(text), lines + text.count("\n")
        if (cleaned := Redactor().text(text)) != text:
            for before, after in zip(text.split("\n"), cleaned.split("\n"), strict=True):
                if before != after:
                    changed += 1
                    start = max(0, re.search("<secret-", after).start() - 60)
                    print(f"{path.relative_to(folder)}: {before[start : start + 130].strip()}")
    speed = size / 1e6 / (time.process_time() - started)
    print(f"{changed:,} of {lines:,} lines changed in {len(paths):,} files, at {speed:.1f} MB a second")


if __name__ == "__main__":
    measure_planted()
    if sys.argv[1:]:
        measure_source(Path(sys.argv[1]))
