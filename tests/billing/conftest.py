"""A gateway that bills: two workers, a webhook, and a provider with every kind of call."""

import json

import pytest

from tests.support.media import MediaProvider
from tests.support.provider import PRICE
from tests.support.servers import Gateway, RedisServer
from tests.support.tenant import Tenant, base_config


class Shop:
    def __init__(self, gateway, redis, provider):
        self.gateway, self.redis, self.provider = gateway, redis, provider
        self.admin = gateway.admin

    def tenant(self, **settings):
        return Customer(self.gateway, self.redis.client, **settings)

    def events(self, tenant):
        posted = (json.loads(raw) for _, raw in self.provider.fetched)
        return [event for event in posted if event["tenant"] == tenant.id]


class Customer(Tenant):
    def pay(self, usd, id="first", **fields):
        body = {"id": id, "usd": usd} | fields
        return self.gateway.admin.post(f"{self.admin_path}/credits", json=body)

    def as_admin(self, path, **params):
        reply = self.gateway.admin.get(f"{self.admin_path}/{path}".rstrip("/"), params=params)
        return reply.raise_for_status().json()

    def balance(self):
        return self.as_admin("usage").get("balance_nano_usd")

    def last_call(self):
        return self.as_admin("usage/calls", limit=1)["data"][0]


@pytest.fixture(scope="package")
def open_shop(tmp_path_factory):
    with MediaProvider() as provider, RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        config = base_config(redis.url, provider)
        config["upstreams"]["main"]["headers"] = {"OpenAI-Organization": "operator", "X-Via": "us"}
        config["upstreams"]["main"]["skip_after_failures"] = 2
        config["models"] |= {
            "*": {"upstream": "main"},
            "backed": {"upstream": "main", "price": PRICE, "fallbacks": ["elsewhere"]},
            "private": {"upstream": "main", "price": PRICE, "tenants": ["vip"]},
            "open": {"upstream": "main", "price": PRICE, "fallbacks": ["private"]},
            "painter": {"upstream": "main", "price": {"per_image": "0.04"}},
            "local-whisper": {"upstream": "main", "price": {"per_minute": "0.01"}},
            "backed-whisper": {"upstream": "second", "fallbacks": ["whisper-1"]},
        }
        config["budget_webhook"] = {"url": f"{provider.url}/hook"}
        config["server"] = {"workers": 2, "max_upload_mb": 64}
        with Gateway(tmp_path_factory.mktemp("shop"), config) as gateway:
            yield Shop(gateway, redis, provider)
        assert "Traceback" not in gateway.log


@pytest.fixture
def shop(open_shop):
    open_shop.provider.reset()
    open_shop.provider.documents["/v1/hook"] = {}
    yield open_shop
    assert open_shop.provider.refused == []
