"""Writes a whole conversation, which appears all at once or not at all."""

import secrets
from collections.abc import Sequence

import msgspec

from gateway.core.conversation import Conversation, handle_of
from gateway.core.messages import Record
from gateway.store.codec import encode_fields, encode_record
from gateway.store.link import Argument, Link
from gateway.store.responses import Placed, encoded_response, item_ids

_BATCH = 500


class Imports:
    def __init__(self, link: Link, marker_ttl_s: int) -> None:
        self._link = link
        self._marker_ttl_s = marker_ttl_s

    async def write(
        self,
        tenant: str,
        conversation: Conversation,
        messages: list[Record],
        replaced: list[Record],
        responses: dict[str, Placed],
        *,
        replace: bool,
        lifetimes_ms: tuple[int, int],
        jobs: list[str],
    ) -> bool:
        """`lifetimes_ms` is the conversation's, then its item ids'. False if the id is taken."""
        fields = msgspec.structs.asdict(conversation)
        if not conversation.title:
            del fields["title"]  # so that a later turn can give it one
        parts: dict[str, Sequence[Argument]] = {
            "messages": list(map(encode_record, messages)),
            "replaced": list(map(encode_record, replaced)),
            "item_ids": [entry for pair in item_ids(messages).items() for entry in pair],
            "responses": [
                entry
                for id_, (position, saved) in responses.items()
                for entry in (id_, encoded_response(position, saved))
            ],
            "conversation": encode_fields(**fields),
        }
        passing = "import-" + secrets.token_hex(12)
        for part, values in parts.items():
            for start in range(0, len(values), _BATCH):
                await self._link.run(
                    "import_part", tenant, passing, part, *values[start : start + _BATCH]
                )
        handles = (passing, handle_of(conversation.id))
        options = (int(replace), *lifetimes_ms, self._marker_ttl_s)
        return bool(await self._link.run("import_finish", tenant, *handles, *options, *jobs))
