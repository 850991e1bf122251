"""Holds two turns with a tool in each given way, plain and streamed, on each kind of upstream."""

import asyncio
from itertools import product
from uuid import uuid4

QUESTIONS = ("My name is Mina.", "What is my name?")
WHOLE = "My name is Mina. sunny What is my name? sunny"


def weather(city: str) -> str:
    """Today's weather."""
    return "sunny"


def each(converse, ways):
    async def run():
        for way in ways:
            for model, stream in product(("chat", "responses", "messages"), (False, True)):
                answer = await converse(way, model, stream, uuid4().hex)
                assert answer == WHOLE, (way, model, stream, answer)
            print("ok   ", way)

    asyncio.run(run())
