import pytest

from tests.support.formats import with_formats
from tests.support.provider import PRICE
from tests.support.servers import Gateway
from tests.support.tenant import base_config


@pytest.fixture(scope="session")
def gateway(tmp_path_factory, redis_server, provider_server):
    """The usual one, with an upstream for each format."""
    config = with_formats(base_config(redis_server.url, provider_server), provider_server)
    models = config["models"]
    models["backed"] = models["messages"] | {"fallbacks": ["chat"]}
    models["guarded"] = models["m"] | {"fallbacks": ["elsewhere"]}
    models["forced"] = {"upstream": "main", "upstream_model": "has-breakpoints", "price": PRICE}
    models["forced"] |= {"cache": "breakpoints"}
    models["mistaken"] = models["m"] | {"cache": "breakpoints"}
    models["unknown-*"] = models["m"]  # each name learns for itself
    with Gateway(tmp_path_factory.mktemp("gateway"), config) as server:
        yield server
    assert '"level":"error"' not in server.log, server.log.partition('"level":"error"')[2][:3000]
