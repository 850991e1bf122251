"""How often the prompt holds every message that a LoCoMo question needs."""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import mean

from bench.recall_stage import read_locomo, staged

VARIANTS: dict[str, dict[str, float]] = {
    "no recall, low_water 1.0": {"low_water": 1.0},
    "no recall": {},
    "recall_tokens 1000": {"recall_tokens": 1000},
}
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path)
    dialogues = read_locomo(parser.parse_args().locomo)
    with staged() as stage:
        for variant, settings in VARIANTS.items():
            tenant = stage.tenant(max_tokens=4000, **settings)
            groups: defaultdict[str, list[bool]] = defaultdict(list)
            for dialogue in dialogues:
                stage.play(tenant, dialogue)
                for question in dialogue.questions:
                    prompt = stage.prompt_for(tenant, dialogue.name, question.text)
                    is_complete = all(message in prompt for message in question.evidence)
                    for group in ("all", dialogue.name, CATEGORIES[question.category]):
                        groups[group].append(is_complete)
            print(variant)
            for group, results in sorted(groups.items()):
                print(f"  {group:12} {mean(results):6.1%} of {len(results)}", flush=True)


if __name__ == "__main__":
    main()
