"""How often a fact is recalled from a question in other words, or in another language."""

import argparse
import json
import random
from pathlib import Path
from statistics import mean

from bench.recall_stage import ENGLISH, MULTILINGUAL, embedding_models, read_locomo, settle, staged
from tests.support.tenant import A, U

ORDERS = 3
RECENT_TOKENS = 100
PASSAGE = 8  # LoCoMo's messages stay together in runs of this many


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("functionchat", type=Path)
    parser.add_argument("embeddings", metavar="URL", help="of bench/embeddings_server.py")
    arguments = parser.parse_args()
    sets = json.loads(Path(__file__).with_name("paraphrased_facts.json").read_bytes())
    del sets["about"]
    korean, dialogues = (
        json.loads(arguments.functionchat.read_bytes()),
        read_locomo(arguments.locomo),
    )
    with staged(**embedding_models(arguments.embeddings)) as stage:
        for name, halves in sets.items():
            is_english = name == "English paraphrase"
            model, reply = (ENGLISH, "Noted.") if is_english else (MULTILINGUAL, "네, 알겠습니다.")
            tenant = stage.tenant(max_tokens=1000 + RECENT_TOKENS, recall_tokens=1000)
            tenant.change(history={"recall_model": model})
            facts = [[U(pair["fact"]), A(reply)] for half in halves.values() for pair in half]
            for seed in range(ORDERS):
                said = dialogues[seed].messages
                passages = [said[at : at + PASSAGE] for at in range(0, len(said), PASSAGE)]
                *chats, closing = passages if is_english else korean
                shuffled = random.Random(seed).sample(chats + facts, len(chats + facts))
                # The closing chat keeps every fact behind the cut.
                messages = [message for chat in (*shuffled, closing) for message in chat]
                tenant.post(*messages, "Thanks.", id=str(seed)).raise_for_status()
            settle(tenant)
            print(f"{name}, in {tenant.conversation('0')['message_count']} messages")
            for ranking, recall_model in (("both", model), ("words", None)):
                tenant.change(history={"recall_model": recall_model})
                for half, pairs in halves.items():
                    found = [
                        pair["fact"] in stage.prompt_for(tenant, str(seed), pair["question"])
                        for seed in range(ORDERS)
                        for pair in pairs
                    ]
                    print(f"  {ranking:5} {half:8} {mean(found):6.1%} of {len(found)}", flush=True)


if __name__ == "__main__":
    main()
