"""python -m bench.chaos.refusal: how long a client waits for its 503 while Redis is down."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.support.faults import at_provider, hung, killed
from tests.support.provider import Provider
from tests.support.servers import Gateway, RedisServer
from tests.support.tenant import Tenant, base_config

REQUESTS = 100


def refusal_s(tenant: Tenant, number: int) -> float:
    time.sleep(number * 0.05)  # so that requests meet every phase of the link's timeout
    began = time.perf_counter()
    status = tenant.post("U", id=str(number), stream=bool(number % 2)).status_code
    assert status == 503, status
    return time.perf_counter() - began


def main() -> None:
    with ExitStack() as servers:
        folder = Path(servers.enter_context(tempfile.TemporaryDirectory()))
        provider = servers.enter_context(Provider())
        redis = servers.enter_context(RedisServer(folder / "redis"))
        gateway = servers.enter_context(Gateway(folder, base_config(redis.url, provider)))
        tenant = Tenant(gateway, redis.client)
        for outage in (killed, hung):
            with ExitStack() as down, ThreadPoolExecutor(REQUESTS) as pool:
                # The slowest case: a commit waits on disk, and each turn first tries to land it.
                with at_provider(provider, lambda: tenant.chat("U")):
                    down.enter_context(outage(redis))
                provider.reset()
                waits = list(pool.map(refusal_s, [tenant] * REQUESTS, range(REQUESTS)))
            print(
                f"Redis {outage.__name__}: median {statistics.median(waits):.3f} s, "
                f"longest {max(waits):.3f} s, provider calls {len(provider.received)}"
            )


if __name__ == "__main__":
    main()
