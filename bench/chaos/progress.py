"""Tells how a run is going, on standard error: standard output is for the report."""

import sys
import time


def say(news: str) -> None:
    print(time.strftime("%H:%M:%S"), news, file=sys.stderr)
