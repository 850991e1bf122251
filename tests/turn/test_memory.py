"""A turn's prompt may hold many megabytes, so it must leave memory as the turn ends."""

import signal
import sys

from tests.support import uncollected
from tests.support.formats import PAIRS, Client, with_formats
from tests.support.provider import Plan
from tests.support.servers import Gateway, eventually
from tests.support.tenant import Tenant, base_config, words

WORD = {"choices": [{"index": 0, "delta": {"content": "word"}}]}


def test_no_turn_waits_for_a_garbage_collection(stack, tmp_path, own_redis, provider):
    config = with_formats(base_config(own_redis.url, provider), provider)
    command, counted = [sys.executable, uncollected.__file__], tmp_path / "gateway/turns"
    gateway = stack.enter_context(Gateway(counted.parent, config, command=command))
    tenant = Tenant(gateway, own_redis.client)
    spent = Tenant(gateway, own_redis.client, limits={"usd_total": 0})

    def turns_in_memory():
        counted.write_text("")
        gateway.process.send_signal(signal.SIGUSR1)
        return int(eventually(counted.read_text))

    def talk():
        for client, upstream in PAIRS:
            for stream in (False, True):
                Client(tenant, client, upstream, stream).say("Hello")
        for plan in (Plan(), Plan(status=400, body={}), Plan(body=b"?"), Plan(stream=[WORD] * 2)):
            for stream, leaving in ((False, "cancel"), (True, "cancel"), (True, "continue")):
                provider.then(plan)
                tenant.post("Hello", stream=stream, headers={"x-on-disconnect": leaving})
        assert spent.post("Hello").status_code == 429
        assert tenant.post(words(900), model="tiny").status_code == 400

    talk()  # Redis first answers each script with an error, whose traceback is a cycle
    before = turns_in_memory()
    talk()
    eventually(lambda: turns_in_memory() <= before)
