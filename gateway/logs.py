"""Logging: one JSON object to a line, on standard error. No line holds message text or a key."""

import logging
import traceback

from gateway.core.jsontext import encode


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.msg, dict):
            return encode(record.msg).decode()
        level = record.levelname.lower()
        line = {"time": round(record.created, 3), "level": level, "message": record.getMessage()}
        if record.exc_info and record.exc_info[0]:
            # Where it happened, but not what the exception says: that can quote a request.
            kind, _, frames = record.exc_info
            line |= {"error": kind.__name__, "traceback": "".join(traceback.format_tb(frames))}
        return encode(line).decode()


def set_up_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("gateway").setLevel(logging.INFO)
