"""config.yaml, as people write it."""

import re
from decimal import Decimal
from pathlib import Path

import pytest

from gateway.config import load_config
from gateway.core import settings
from gateway.core.errors import StartupError

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in (
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        "GATEWAY_ADMIN_KEY",
        "GATEWAY_REDIS_URL",
        "UNSET",
    ):
        monkeypatch.delenv(name, raising=False)

    def from_text(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "config.yaml")

    return from_text


@pytest.mark.parametrize("has_variables", [False, True])
def test_the_checkout_the_image_and_no_file_have_one_set_of_defaults(
    load, monkeypatch, tmp_path, has_variables
):
    names = ("ADMIN_KEY", "SECRET_KEY", "REDIS_URL", "ARCHIVE_URL") if has_variables else ()
    for name in names:
        monkeypatch.setenv(f"GATEWAY_{name}", f"redis://value-of-{name}")
    monkeypatch.chdir(tmp_path)
    bare = load_config(None)
    assert load((ROOT / "config.yaml").read_text()) == bare == load("server: {port: 8080}")
    assert bare.redis.url == ("redis://value-of-REDIS_URL" if has_variables else None)
    assert load("admin_key: mine").admin_key == "mine"
    image = (ROOT / "Dockerfile").read_text()
    assert "COPY config.yaml " in image
    assert re.findall(r"(GATEWAY_\w+)=", image) == ["GATEWAY_CONFIG", "GATEWAY_DATA_DIR"]


def test_the_shipped_file_works_as_it_is_and_with_its_examples(load, monkeypatch):
    text = (ROOT / "config.yaml").read_text()
    assert load(text).history.max_tokens is None
    for name in ("OPENAI_API_KEY", "ACME_KEY", "ACME_BATCH_KEY"):
        monkeypatch.setenv(name, name)
    assert load(text).models["*"].upstream == "openai"
    full = load(re.sub(r"^( *)# (?= |[a-z_]+:)", r"\1", text, flags=re.MULTILINE))
    assert full.tenants["acme"].keys[1].history == {"mode": "off"}
    assert full.models["small"].price.input == Decimal("0.10")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scalars_mean_what_was_typed(load, monkeypatch, tmp_path, encoding):
    monkeypatch.setenv("PORT", "9000")
    text = """
        server: {port: "${PORT}", host: "${UNSET:-0.0.0.0}"}
        data_dir: ./data
        history: {mode: off, max_tokens: 4000, ttl_days: null}
        tenants:
          no: {keys: [0123, 1e5], show_cost: no, name: 상점, history: {max_tokens: null}}
          7:
    """
    config = load(text.replace("\n", "\r\n"), encoding)
    assert (config.server.port, config.server.host, config.history.mode) == (9000, "0.0.0.0", "off")
    assert config.data_dir == str(tmp_path / "data")
    tenant = config.tenants["no"]
    assert ([entry.key for entry in tenant.keys], tenant.show_cost, tenant.name) == (
        ["0123", "1e5"],
        False,
        "상점",
    )
    assert (tenant.history, list(config.tenants)) == ({"max_tokens": None}, ["no", "7"])


def test_the_archive_can_be_turned_off_or_kept_from_emptying_redis(load):
    assert load("archive: {}").archive == settings.ArchiveSettings(None, 604_800)
    assert load("archive: {url: off, cold_after_s: null}").archive == settings.ArchiveSettings(
        "off", None
    )


def test_every_flag_takes_yes_and_no(load):
    config = load("{history: {side_calls: no}, tenants: {a: {provider_ids: off}}}")
    assert (config.history.side_calls, config.tenants["a"].provider_ids) == (False, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("histroy: {max_tokens: 1}", "histroy: unknown setting; did you mean history?"),
        ("tenants: {acme: {limits: {usd_per_dy: 1}}}", "tenants.acme.limits.usd_per_dy: unknown"),
        (
            "tenants: {acme: {history: {strategy: best}}}",
            "tenants.acme.history.strategy: must be one of",
        ),
        ("tenants: {a b: {}}", "tenants.a b:"),
        (
            "tenants: {a: {keys: [k]}, b: {keys: [k]}}",
            "tenants.b.keys[0]: is the same key as tenants.a",
        ),
        ("tenants: {a: {keys: ['sha256:12']}}", "64 hexadecimal digits"),
        ("tenants:\n  a: {}\n  a: {}", "line 3: a is set twice"),
        ("history:\n  max_tokens: 4,000", "history.max_tokens: must be a whole number"),
        ("history: {low_water: 2}", "history.low_water"),
        ("history: {max_tokens: 10, recall_tokens: 11}", "history.recall_tokens"),
        ("admin_key: ${UNSET}", "admin_key: the variable UNSET is not set"),
        ("billing_timezone: Seoul", "such as UTC or Asia/Seoul"),
        ("models: {m: {upstream: nope}}", "models.m.upstream: must be one of echo"),
        ("models: {m: {upstream: echo, fallbacks: [x]}}", "models.m.fallbacks"),
        ("server: {cors_origins: ['https://a.example/']}", "cors_origins[0]: must be * or like"),
        ("redis: {url: 'redis://:se/cret@host'}", "redis.url: has a bad host or port, or a"),
        ("prices: {url: 'http://[::1/p'}", "prices.url: has a bad host"),
        ("budget_webhook: {url: 'http://h:99999'}", "budget_webhook.url: has a bad host"),
        ("server:\n\tport: 1", "line 2"),
        ("- a list", "must hold settings"),
    ],
)
def test_a_fault_is_named(load, text, message):
    with pytest.raises(StartupError) as raised:
        load(text)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("upstream", "message"),
    [
        ("base_url: secret.example/v1", "base_url: must be an http:// or https:// URL"),
        ("base_url: 'http://host:secret/v1'", "base_url: has a bad host or port"),
        ("base_url: 'http://:80/secret'", "base_url: has a bad host or port"),
        ("base_url: 'http://me:secret@host', api_key: k", "base_url: has a login, which needs"),
        ("base_url: 'http://me:secret비밀@host'", "base_url: has a login outside Latin-1"),
        ("base_url: 'http://h', api_key: Bearer secret", "api_key: must be ASCII characters"),
        ("base_url: 'http://h', auth_header: 'Api-Key: secret'", "auth_header: must be a header's"),
        ("base_url: 'http://h', headers: {X Key: secret}", "headers.X Key: must be a header's"),
        ('base_url: "http://h", headers: {X-Key: "secret\\nb"}', "headers.X-Key: must be one line"),
    ],
)
def test_an_upstream_that_could_never_be_called_is_refused(load, upstream, message):
    with pytest.raises(StartupError) as raised:
        load(f"upstreams: {{a: {{{upstream}}}}}")
    problem = str(raised.value).partition("config.yaml: ")[2]
    assert problem.startswith(f"upstreams.a.{message}")
    assert "secret" not in problem


@pytest.mark.parametrize(
    "text",
    [
        "redis: {url: 'redis://:p%2Fw@[::1]:6379/2?ssl_cert_reqs=none'}",
        "redis: {url: 'redis://:p\\w@/0'}",
        "redis: {url: 'unix://me:pw@/run/redis.sock?db=1'}",
        "upstreams: {a: {base_url: 'http://me:pw@my_host', api_key: k, auth_header: api-key}}",
        "upstreams: {a: {base_url: 'https://me:pé@host/v1?a=b', headers: {X-Title: 우리 가게}}}",
    ],
)
def test_a_rare_address_is_kept_as_written(load, text):
    config = load(text)
    assert f"'{config.redis.url or config.upstreams['a'].base_url}'" in text


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(StartupError, match="No such file"):
        load_config(tmp_path / "missing.yaml")


def test_every_setting_is_documented():
    doc = (ROOT / "docs/reference/configuration.md").read_text()
    sections = [
        v
        for v in vars(settings).values()
        if isinstance(v, type) and issubclass(v, settings.Section)
    ]
    names = {name for section in sections for name in section.__struct_fields__}
    assert [name for name in names if not re.search(rf"[`.]{name}[`.]", doc)] == []


def test_anthropics_key_alone_serves_claude(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-1")
    config = load_config(None)
    assert {name: model.upstream for name, model in config.models.items()} == {
        "echo": "echo",
        "claude-*": "anthropic",
    }
    assert config.upstreams["anthropic"].apis == ["messages"]


@pytest.mark.parametrize(("typed", "zone"), [("utc", "UTC"), ("asia/seoul", "Asia/Seoul")])
def test_a_time_zone_in_another_letter_case(tmp_path, typed, zone):
    (file := tmp_path / "config.yaml").write_text(f"billing_timezone: {typed}")
    assert load_config(file).billing_timezone == zone
