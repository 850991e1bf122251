"""Cached tokens and time per turn on a real llama-server, with a still and a sliding cut."""

import argparse
import time
from itertools import islice
from pathlib import Path
from statistics import mean, median

from bench.recall_stage import read_locomo, staged, turns_of
from tests.support.tenant import S


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("url", help="the server's base URL, such as http://127.0.0.1:8081/v1")
    parser.add_argument("--max-tokens", type=int, default=600)
    parser.add_argument("--turns", type=int, default=45)
    arguments = parser.parse_args()
    turns = list(islice(turns_of(read_locomo(arguments.locomo)[0].messages), arguments.turns))
    model = {"upstream": "llama", "price": {"input": 0, "output": 0}}
    with staged(upstreams={"llama": {"base_url": arguments.url}}, models={"llama": model}) as stage:
        for low_water in (0.5, 1.0):
            tenant = stage.tenant(max_tokens=arguments.max_tokens, low_water=low_water)
            tenant.http.timeout = None  # a small machine can take minutes over one prompt
            # Each run opens differently, so that it cannot use the cache of the one before.
            pinned = S(f"{low_water}. Chat with your friend.")
            measured = []
            for asked, _ in turns:
                began = time.perf_counter()
                reply = tenant.post(
                    pinned, *asked, mode="append", model="llama", max_tokens=2, temperature=0
                ).raise_for_status()
                seconds, usage = time.perf_counter() - began, reply.json()["usage"]
                # Until the first cut, both settings send the same.
                if int(reply.headers["x-gateway-dropped-messages"]):
                    cached = usage["prompt_tokens_details"]["cached_tokens"]
                    measured.append((usage["prompt_tokens"], cached, seconds))
            if not measured:
                parser.error("nothing was cut: raise --turns or lower --max-tokens")
            prompts, cached_counts, times = zip(*measured, strict=True)
            print(
                f"low_water {low_water}: {len(measured)} turns, mean prompt {mean(prompts):.0f}, "
                f"mean cached {mean(cached_counts):.0f} ({sum(cached_counts) / sum(prompts):.0%}), "
                f"per turn mean {mean(times):.2f} s, median {median(times):.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
