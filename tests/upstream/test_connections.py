"""What goes out on a provider's connection, and when that connection serves another call."""

import asyncio
import base64
import random
import re
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import uvloop

from gateway.core.settings import Timeouts, Upstream
from gateway.upstream import storage
from gateway.upstream.failures import ProviderError
from gateway.upstream.provider import Provider

LONG = random.Random(1).randbytes(20 * 2**20)


def reply(body=b"{}", status=200):
    return b"HTTP/1.1 %d X\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body)


class Server:
    """Gives each request the next of `answers`. An empty one closes the connection instead."""

    def __init__(self, answers, reads_bodies):
        self._answers, self._reads_bodies = list(answers), reads_bodies
        self.writers, self.heads, self.bodies = [], [], []
        self.hung_up = asyncio.Event()

    async def serve(self, reader, writer):
        self.writers.append(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while not writer.is_closing():
                self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
                if self._reads_bodies and (size := re.search(r"(?i)content-length: (\d+)", head)):
                    self.bodies.append(await reader.readexactly(int(size[1])))
                writer.write(answer) if (answer := self._answers.pop(0)) else writer.close()
                if not self._reads_bodies:
                    return
        self.hung_up.set()


@asynccontextmanager
async def provider_of(*answers, reads_bodies=True, login="", **settings):
    server = Server(answers, reads_bodies)
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0) as listener:
        url = f"http://{login}127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
        settings = Upstream(base_url=url, **settings)
        provider = Provider("p", settings, None, ssl.create_default_context())
        try:
            yield provider, server
        finally:
            await provider.close()
            for writer in server.writers:
                writer.transport.abort()


async def ask(provider, body=b"{}", method="", headers=None):
    return await (await provider.send("chat/completions", body, headers or {}, method)).read()


def on_a_loop(check):
    def test():
        uvloop.run(check())

    return test


@on_a_loop
async def test_bodies_of_any_size_arrive_whole_on_one_connection():
    async with provider_of(*[reply()] * 4) as (provider, server):
        for body in (b"{}", LONG, LONG[: 2**20], None):
            await ask(provider, body, "POST")
        assert server.bodies == [b"{}", LONG, LONG[: 2**20], b""]
        assert len(server.writers) == 1


@on_a_loop
async def test_a_call_goes_again_if_its_kept_connection_had_been_given_up():
    async with provider_of(reply(), b"", reply(b"again")) as (provider, server):
        await ask(provider)
        assert await ask(provider) == b"again"
        assert len(server.writers) == 2


@on_a_loop
async def test_a_call_that_a_new_connection_took_is_not_sent_twice():
    async with provider_of(b"", reply()) as (provider, server):
        with pytest.raises(ProviderError, match="could not be reached"):
            await ask(provider)
        assert len(server.heads) == 1


@on_a_loop
async def test_a_read_goes_again_whichever_connection_dropped_it():
    async with provider_of(b"", reply(b"again")) as (provider, _):
        assert await ask(provider, None) == b"again"


@on_a_loop
async def test_a_refusal_is_heard_while_a_long_body_is_still_going_out():
    for body in (LONG, LONG[:900_000]):
        answers = reply(status=413), reply()
        async with provider_of(*answers, reads_bodies=False) as (provider, server):
            with pytest.raises(ProviderError) as refusal:
                await ask(provider, body)
            assert refusal.value.upstream_status == 413
            await ask(provider)
            assert len(server.writers) == 2


@on_a_loop
async def test_what_comes_on_an_idle_connection_is_no_call_s_reply():
    async with provider_of(reply(b"first"), reply(b"second")) as (provider, server):
        await ask(provider)
        server.writers[0].write(reply(b"stray"))
        await asyncio.sleep(0.05)  # for the loop to read it
        assert await ask(provider) == b"second"


@on_a_loop
async def test_a_download_that_is_never_read_gives_its_connection_up():
    problems = []
    asyncio.get_running_loop().set_exception_handler(lambda _, problem: problems.append(problem))
    async with provider_of(reply(b"content")[:-2]) as (provider, server):
        await storage.download(provider, "file-1")
        await asyncio.wait_for(server.hung_up.wait(), 30)
    assert problems == []


@on_a_loop
async def test_the_rest_of_a_reply_never_reaches_the_next_call():
    answers = reply(b"first")[:-2], reply(b"second") + reply(b"stray"), reply(b"third")
    async with provider_of(*answers) as (provider, server):
        (await provider.send("chat/completions", b"{}", {})).close()
        assert [await ask(provider), await ask(provider)] == [b"second", b"third"]
        assert len(server.writers) == 3


@on_a_loop
async def test_a_call_that_timed_out_leaves_its_connection_to_no_other():
    hints, timeouts = b"HTTP/1.1 103 Early Hints\r\n\r\n", Timeouts(first_byte_s=1)
    async with provider_of(hints, hints + reply(b"late"), timeouts=timeouts) as (provider, server):
        with pytest.raises(ProviderError, match="in time"):
            await ask(provider)
        assert await ask(provider) == b"late"
        assert len(server.writers) == 2


@on_a_loop
async def test_each_header_goes_once_and_a_login_in_the_url_is_used():
    settings = {"login": "me:secret@", "headers": {"Host": "inner", "Accept": "text/plain"}}
    async with provider_of(reply(), **settings) as (provider, server):
        await ask(provider)
    lines = [line.partition(": ") for line in server.heads[0].splitlines()[1:-1]]
    sent = {name.lower(): value for name, _, value in lines}
    assert len(sent) == len(lines)
    assert (sent["host"], sent["accept"], sent["user-agent"]) == ("inner", "text/plain", "turnkeep")
    assert sent["authorization"] == "Basic " + base64.b64encode(b"me:secret").decode()


@on_a_loop
async def test_a_line_break_cannot_add_a_header():
    async with provider_of(reply()) as (provider, server):
        with pytest.raises(ValueError, match="injection"):
            await ask(provider, headers={"anthropic-beta": "a\r\nx-added: 1"})
        assert server.heads == []
