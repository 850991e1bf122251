"""Reads a client's request into an `Ask`, checking only what the gateway itself relies on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Literal, get_args
from urllib.parse import unquote

from gateway.core.conversation import USER_NAMESPACE, checked_id
from gateway.core.errors import invalid
from gateway.core.jsontext import Json, as_object
from gateway.core.settings import History, Mode, Strategy
from gateway.core.shapes import check_items, check_messages, optional, positive

Endpoint = Literal["chat", "responses", "embeddings"]

_OVERRIDES = {
    "x-history-max-tokens": "max_tokens",
    "x-history-max-messages": "max_messages",
    "x-history-recall-tokens": "recall_tokens",
}
_UNSUPPORTED = {
    "background": "the gateway meters a call while it runs, so it cannot leave one running",
    "prompt": "stored prompts live in the provider account that all tenants share",
}


@dataclass(slots=True)
class Ask:
    endpoint: Endpoint
    request_id: str
    model: str
    body: Json  # what goes upstream, apart from the messages
    messages: list[Json] = field(default_factory=list)
    stream: bool = False
    choices: int = 1
    max_output: int | None = None
    user: str = ""
    conversation: str = ""
    previous_response: str = ""
    mode: Mode = "off"
    overrides: Json = field(default_factory=dict)
    store: bool = True
    idempotency_key: str = ""
    is_retry: bool = False
    fingerprint: str = ""
    is_summary: bool = False
    is_preview: bool = False


def read_ask(
    endpoint: Endpoint,
    request_id: str,
    raw: bytes,
    body: Json,
    headers: Mapping[str, str],
    history: History,
    max_messages: int,
) -> Ask:
    model = body.get("model")
    if not isinstance(model, str) or not 1 <= len(model) <= 256:
        raise invalid("model", "is required, as text of up to 256 characters")
    ask = Ask(endpoint, request_id, model, body, user=end_user(headers, body))
    if endpoint == "embeddings":
        if not body.get("input") or not isinstance(body["input"], str | list):
            raise invalid("input", "is required, as text or a list")
    else:
        ask.stream = bool(optional(body, "stream", bool))
        optional(body, "stream_options", dict)
        optional(body, "tools", list)
        _read_naming(ask, headers, history)
        ask.overrides = read_overrides(headers)
        (_read_chat if endpoint == "chat" else _read_responses)(ask, headers, max_messages)
    ask.idempotency_key = headers.get("idempotency-key", "")
    ask.is_retry = headers.get("x-stainless-retry-count", "0") not in ("", "0")
    if ask.conversation or ask.idempotency_key:
        scope = repr((endpoint, ask.user, ask.conversation, ask.mode, ask.overrides)).encode()
        ask.fingerprint = blake2b(scope + raw, digest_size=16).hexdigest()
    return ask


def end_user(headers: Mapping[str, str], body: Json) -> str:
    for name in ("X-User-Id", "X-OpenWebUI-User-Id"):
        if value := headers.get(name.lower()):
            return decoded_id(value, name)
    for name in ("safety_identifier", "user"):
        if body.get(name) not in (None, ""):
            return checked_id(body[name], name)
    return ""


def decoded_id(encoded: str, param: str) -> str:
    """Headers and paths arrive as Latin-1, and hold UTF-8 that should be percent-encoded."""
    try:
        return checked_id(unquote(encoded.encode("latin-1").decode(), errors="strict"), param)
    except UnicodeError:
        raise invalid(param, "must be percent-encoded UTF-8") from None


def read_overrides(headers: Mapping[str, str]) -> Json:
    overrides: Json = {}
    if strategy := _choice(headers, "X-History-Strategy", get_args(Strategy)):
        overrides["strategy"] = strategy
    for header, setting in _OVERRIDES.items():
        if value := headers.get(header):
            if not (value.isascii() and value.isdigit() and len(value) < 12):
                raise invalid(header.title(), "must be a whole number, 0 or more")
            overrides[setting] = int(value)
    return overrides


def _choice(headers: Mapping[str, str], name: str, choices: tuple[str, ...]) -> Any:
    value = headers.get(name.lower(), "").lower()
    if value and value not in choices:
        raise invalid(name, f"must be one of {', '.join(choices)}")
    return value


def _read_naming(ask: Ask, headers: Mapping[str, str], history: History) -> None:
    mode = history.mode
    metadata = optional(ask.body, "metadata", dict) or {}
    in_metadata = metadata.pop("conversation_id", None)
    if in_metadata is not None and not metadata:
        del ask.body["metadata"]
    front_end = next((n for n in history.conversation_headers if headers.get(n.lower())), None)
    if named := headers.get("x-conversation-id"):
        ask.conversation = decoded_id(named, "X-Conversation-Id")
    elif in_metadata not in (None, ""):
        ask.conversation = checked_id(in_metadata, "metadata.conversation_id")
    elif front_end:
        ask.conversation = decoded_id(headers[front_end.lower()], front_end)
        mode = "replace" if mode == "auto" else mode
    elif history.conversation_from_user and ask.user:
        ask.conversation = USER_NAMESPACE + ask.user
    # A front end's own errand, such as a title. An older one leaves its placeholder unfilled.
    if headers.get(history.task_header.lower(), "") not in ("", "{{TASK}}"):
        mode = "off"
    ask.mode = _choice(headers, "X-History-Mode", get_args(Mode)) or mode


def _read_chat(ask: Ask, headers: Mapping[str, str], max_messages: int) -> None:
    body = ask.body
    ask.messages = check_messages(body.pop("messages", None), "messages", max_messages)
    ask.choices = positive(body, "n", 128) or 1
    limits = (positive(body, "max_completion_tokens"), positive(body, "max_tokens"))
    ask.max_output = max(filter(None, limits), default=None)


def _read_responses(ask: Ask, headers: Mapping[str, str], max_messages: int) -> None:
    body = ask.body
    for name, reason in _UNSUPPORTED.items():
        if body.pop(name, None):
            raise invalid(name, f"is not supported: {reason}.", "unsupported_parameter")
    ask.max_output = positive(body, "max_output_tokens")
    ask.store = optional(body, "store", bool) is not False
    optional(body, "include", list)
    optional(body, "instructions", str)
    conversation = body.pop("conversation", None)
    previous = body.pop("previous_response_id", None)
    if conversation is not None and previous is not None:
        raise invalid("previous_response_id", "cannot be used together with conversation")
    if conversation is not None:
        ask.conversation = checked_id(
            as_object(conversation).get("id", conversation), "conversation"
        )
    if previous is not None:
        ask.previous_response = checked_id(previous, "previous_response_id")
        ask.conversation = ""
    if conversation is not None or previous is not None:
        if ask.mode == "off":
            name = "conversation" if previous is None else "previous_response_id"
            raise invalid(name, "needs history, but the history mode is off")
        if ask.mode == "auto" and not headers.get("x-history-mode"):
            ask.mode = "append"  # as on OpenAI, the input is new
    if not ask.store and ask.mode != "off":
        ask.mode = "read" if ask.conversation or ask.previous_response else "off"
    items = body.pop("input", None)
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if items or not (ask.conversation or ask.previous_response):
        ask.messages = check_items(items, "input", max_messages)
