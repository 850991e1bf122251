from gateway.core.request import Endpoint, decoded_id, end_user
from gateway.core.request import ModelRequest as Ask
from gateway.formats.reading import read_request as read_ask

__all__ = ["Ask", "Endpoint", "decoded_id", "end_user", "read_ask"]
