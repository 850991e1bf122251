"""The three kinds of prompt cache that providers have, with their lifetimes."""

import hashlib
import json
from collections import Counter
from typing import NamedTuple

from tests.support.refusals import MARKS, has_breakpoints, parts_of

LIFETIMES_S = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200}
LEAST_TOKENS = 1024


class Use(NamedTuple):
    prompt: int
    cached: int = 0
    written: Counter = Counter()  # noqa: RUF012 (tokens by lifetime; never changed)


class Block(NamedTuple):
    prefix: str  # a hash of all up to its end
    tokens: int  # the same
    mark: dict | None
    is_input: bool


class Caches:
    """A Messages call has Anthropic's. Other calls have breakpoints if their model does."""

    def __init__(self, count=lambda text: len(text) // 4):
        self.now_s = 0
        self._count = count
        self._kept = {}  # a prefix -> until when, and for how long after each use

    def use(self, body, is_messages):
        blocks = self._blocks(body)
        if is_messages:
            return self._anthropic(body, blocks)
        return (self._openai if has_breakpoints(body["model"]) else self._prefix)(body, blocks)

    def _prefix(self, body, blocks):
        cached = self._read(blocks)
        self._write([(block, "5m") for block in blocks], cached)
        return Use(blocks[-1].tokens, cached)

    def _openai(self, body, blocks):
        options = body.get("prompt_cache_options") or {}
        usual = options.get("ttl", "30m")
        marked = [(block, block.mark.get("ttl", usual)) for block in blocks if block.mark]
        if options.get("mode") != "explicit":
            marked += [(block, usual) for block in blocks if block.is_input][-1:]
        cached = self._read([block for block, _ in marked[-80:]])
        return Use(blocks[-1].tokens, cached, self._write(marked[-4:], cached))

    def _anthropic(self, body, blocks):
        if top := body.get("cache_control"):
            blocks[-1] = blocks[-1]._replace(mark=top)
        at = [index for index, block in enumerate(blocks) if block.mark]
        cached = self._read([b for index in at for b in blocks[max(0, index - 20) : index + 1]])
        marked = [(blocks[index], blocks[index].mark.get("ttl", "5m")) for index in at]
        return Use(blocks[-1].tokens, cached, self._write(marked, cached))

    def _read(self, candidates):
        alive = [b for b in candidates if self._kept.get(b.prefix, (-1,))[0] > self.now_s]
        for block in alive:
            lifetime_s = self._kept[block.prefix][1]
            self._kept[block.prefix] = self.now_s + lifetime_s, lifetime_s
        return max((block.tokens for block in alive), default=0)

    def _write(self, marked, covered):
        written = Counter()
        for block, lifetime in marked:
            if block.tokens >= LEAST_TOKENS:
                self._kept[block.prefix] = self.now_s + LIFETIMES_S[lifetime], LIFETIMES_S[lifetime]
                written[lifetime] += max(0, block.tokens - covered)
                covered = max(covered, block.tokens)
        return written

    def _blocks(self, body):
        """Caches are kept apart by model and key."""
        opening = [{"role": "tools", "content": body.get("tools") or []}]
        opening += [{"role": "system", "content": body.get("system") or body.get("instructions")}]
        prefix, tokens, blocks = f"{body['model']} {body.get('prompt_cache_key')}", 0, []
        for message in [*opening, *(body.get("messages") or body["input"])]:
            role = message.get("role") or message["type"]
            rest = {
                k: v for k, v in message.items() if k not in ("role", "type", "content", "output")
            }
            parts = [{"rest": rest}] * bool(rest) + parts_of(message)
            for number, part in enumerate(parts):
                fields = {k: v for k, v in part.items() if k not in (*MARKS, "type", "annotations")}
                text = fields["text"] if fields.keys() == {"text"} else json.dumps(fields)
                prefix = hashlib.sha256(f"{prefix} {role} {text}".encode()).hexdigest()
                tokens += self._count(text) + 4 * (not number)
                mark = next(filter(None, map(part.get, MARKS)), None)
                is_input = role in ("user", "tool", "function_call_output")
                blocks.append(Block(prefix, tokens, mark, is_input))
        return blocks
