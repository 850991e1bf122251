"""How often recall finds a Korean fact, hidden among other Korean chats, from its question."""

import argparse
import json
import random
from pathlib import Path
from statistics import mean

from bench.recall_stage import settle, staged
from tests.support.tenant import A, U

ORDERS = 3
RECENT_TOKENS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functionchat", type=Path)
    *chats, closing = json.loads(parser.parse_args().functionchat.read_bytes())
    written = json.loads(Path(__file__).with_name("korean_facts.json").read_bytes())
    halves = {name: written[name] for name in ("tuning", "held_out")}
    chats += [[U(pair["fact"]), A("네, 알겠습니다.")] for half in halves.values() for pair in half]
    with staged() as stage:
        for tokens in (0, 200, 1000):
            tenant = stage.tenant(max_tokens=tokens + RECENT_TOKENS, recall_tokens=tokens)
            for seed in range(ORDERS):
                shuffled = random.Random(seed).sample(chats, len(chats))
                # The closing chat keeps every fact behind the cut.
                messages = [message for chat in (*shuffled, closing) for message in chat]
                tenant.post(*messages, "고마워요.", id=str(seed)).raise_for_status()
            settle(tenant)
            for name, half in halves.items():
                found = [
                    pair["fact"] in stage.prompt_for(tenant, str(seed), pair["question"])
                    for seed in range(ORDERS)
                    for pair in half
                ]
                print(f"recall_tokens {tokens:4}  {name:8} {mean(found):6.1%} of {len(found)}")
        stored = tenant.messages("0")
        print(f"{len(stored)} messages, {sum(message['tokens'] for message in stored):,} tokens")


if __name__ == "__main__":
    main()
