"""Drives the clients, and sets off each fault at its turn.

The seed fixes what clients ask and the order of faults. Which calls a fault catches is chance.
"""

import asyncio
import random
from itertools import count, cycle, islice

import aiohttp

from bench.chaos.clients import Journal, Person
from bench.chaos.site import Fault, Site

_TURNS_PER_PERSON = 10
_RESTING, _REST_S = 20, 1.5  # every other person rests once, long enough to go cold


def schedule(site: Site, seed: int, turns: int, faults: int) -> dict[int, Fault]:
    order = list(islice(cycle(site.faults), faults))
    random.Random(seed).shuffle(order)
    return {turns * (index + 1) // (faults + 1): fault for index, fault in enumerate(order)}


async def storm(site: Site, seed: int, turns: int, faults: int, clients: int) -> Journal:
    journal, due = Journal(), schedule(site, seed, turns, faults)
    keys = {id_: tenant.key for id_, tenant in site.tenants.items()}
    urls = [gateway.url for gateway in site.gateways]
    people, begun, lead = iter(range(0, turns, _TURNS_PER_PERSON)), count(), 2 * clients
    calm = asyncio.Event()
    calm.set()
    may_begin = asyncio.Lock()

    async def strike(number: int) -> None:
        await asyncio.gather(
            asyncio.to_thread(due[number], site, random.Random(f"{seed} fault {number}")),
            asyncio.to_thread(site.pay, f"at turn {number}", 1),
        )
        calm.set()

    async def wait_to_begin() -> None:
        async with may_begin:
            number = next(begun)
            # One fault ends before the next, with some turns between so that calls are in flight.
            if number + lead in due or number in due:
                await calm.wait()
            if number in due:
                calm.clear()
                tasks.create_task(strike(number))

    async def client() -> None:
        for first in people:
            person = Person(seed, first // _TURNS_PER_PERSON, keys, journal)
            for turn in range(first, min(turns, first + _TURNS_PER_PERSON)):
                if site.archive_url and turn % _RESTING == 5:
                    await asyncio.sleep(_REST_S)
                await wait_to_begin()
                await person.take_turn(turn, session, urls)

    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
        asyncio.timeout(120 + turns / 25 + 30 * faults),
        asyncio.TaskGroup() as tasks,
    ):
        for _ in range(clients):
            tasks.create_task(client())
    return journal
