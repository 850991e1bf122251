"""Tells a request's new messages by the conversation's length and hash alone."""

from gateway.core.messages import Record, chain
from gateway.core.settings import Mode


def reconcile_by_hash(mode: Mode, request: list[Record], length: int, head: str) -> int | None:
    """How many of the request's messages are stored already, where that needs no stored message.

    All that is stored stays. None means that it takes an alignment.
    """
    roles = {record.role for record in request}
    if length == 0:
        return 0
    if mode == "append":
        # A result that comes after a question cannot be new together with it.
        is_resent = "tool" in roles and "assistant" not in roles and request[0].role == "user"
        return None if is_resent else 0
    if mode != "replace" and "assistant" not in roles:
        return 0 if len(request) < 2 else None
    if len(request) >= length and chain(request[:length]) == head:
        return length
    return None


def is_lone_question(request: list[Record]) -> bool:
    """All that a front end's side calls, such as for a title, are made of."""
    return len(request) == 1 and request[0].role == "user"
