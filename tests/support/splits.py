"""Relays a stream in memory, to compare the ways in which it may be split and read."""

import json
import re
from itertools import pairwise
from unittest.mock import patch

from gateway.core.errors import GatewayError
from gateway.core.request import ModelRequest
from gateway.formats.outgoing import translate
from gateway.formats.relay import Relay
from gateway.formats.reply import BrokenReply
from gateway.formats.streaks import Streak
from gateway.formats.target import Target

MADE_UP = re.compile(r'[0-9a-f]{24}|(?<=created":)\d+|(?<=_at":)\d+')  # ids and times


def resplit(chunks, rng):
    whole = b"".join(chunks)
    cuts = sorted(rng.sample(range(1, len(whole)), rng.choice([0, 3, 40, len(whole) // 4])))
    return [whole[start:end] for start, end in pairwise([0, *cuts, len(whole)])]


def relay_for(client, provider):
    request, target = (
        ModelRequest(client, "r", "m", {"stream": True}, stream=True),
        Target(api=provider),
    )
    return Relay(request, translate(request, target), target, lambda *_: None, False)


def take(relay, chunk, ready):
    if relay.open_streak and (delta := relay.open_streak.take(chunk)):
        ready.append(delta)
    else:
        relay.take(chunk, ready)


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def relayed(client, provider, chunks):
    """What the client is shown, and what is kept."""
    relay, ready, error = relay_for(client, provider), [], None
    try:
        for piece in chunks:
            take(relay, piece, ready)
        ready.append(relay.end() if relay.source.finished else b"")
    except BrokenReply as broken:
        error = broken.payload
    relay.assemble(streamed=True)
    if error:
        ready.append(relay.reply.failure(GatewayError(502, "It broke.", "broken")))
    shown = b"".join(ready).replace(relay.reply.keep_alive, b"").decode()
    if client != provider:  # a text keeps the escapes that its provider wrote, or gets ours
        shown = re.sub("(?m)(?<=^data: ).*", lambda found: compact(json.loads(found[0])), shown)
    kept = [relay.reply.messages(), relay.source.written(), relay.source.document, error]
    return MADE_UP.sub("", shown), MADE_UP.sub("", compact(kept))


def event_by_event(client, provider, chunks):
    """With no streaks, so that each event is read in full."""
    with patch.object(Streak, "after", lambda *_: None):
        return relayed(client, provider, chunks)
