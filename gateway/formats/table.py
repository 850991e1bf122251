"""Every format, by the name that settings, records and the ledger know it by."""

from gateway.formats.base import Conversing, Format
from gateway.formats.chat.format import Chat
from gateway.formats.embeddings.format import Embeddings
from gateway.formats.messages.format import Messages
from gateway.formats.responses.format import Responses

CONVERSING: dict[str, Conversing] = {wire.name: wire for wire in (Chat(), Responses(), Messages())}
FORMATS: dict[str, Format] = {**CONVERSING, "embeddings": Embeddings()}
