"""What each strategy's prompts cost on LoCoMo, when the provider has a prefix cache."""

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any

import tiktoken
from matplotlib.figure import Figure

from bench.recall_stage import Dialogue, Stage, read_locomo, settle, staged, turns_of
from gateway.core.counting import PER_MESSAGE, PER_REPLY
from gateway.core.jsontext import Json
from gateway.worker.tokenizer import use_vocabulary_folder
from tests.support.provider import Plan, chat_usage

MAX_TOKENS = 4000
LEAST_CACHED = 1024
SUMMARY_TOKENS = 600
STILL, SLIDING = "tokens, low_water 0.5", "tokens, low_water 1.0"
VARIANTS: dict[str, Json] = {
    "none": {"strategy": "none"},
    SLIDING: {"low_water": 1.0},
    "tokens, recall_tokens 1000": {"recall_tokens": 1000},
    "summary": {"strategy": "summary", "summary_model": "summariser"},
    STILL: {},
}


@cache
def tokens_in(text: str) -> int:
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


class CachingModel:
    """Reports as cached the longest run of opening messages that an earlier prompt also had."""

    def __init__(self) -> None:
        self.reply = ""
        self.prompt_tokens: list[int] = []
        self._seen: set[int] = set()

    def __call__(self, body: Json) -> Plan:
        prefix = tokens = cached = 0
        for message in body["messages"]:
            prefix = hash((prefix, message["role"], message["content"]))
            tokens += PER_MESSAGE + 1 + tokens_in(message["content"])
            cached = tokens if prefix in self._seen else cached
            self._seen.add(prefix)
        tokens += PER_REPLY
        if body["model"] == "summariser":
            text, written = f"{len(self._seen)}" + " word" * SUMMARY_TOKENS, SUMMARY_TOKENS
        else:
            text, written = self.reply, 0  # replies cost the same under every strategy
            self.prompt_tokens.append(tokens)
        details = {"cached_tokens": cached if cached >= LEAST_CACHED else 0}
        return Plan(text, usage=chat_usage(tokens, written, prompt_tokens_details=details))


@dataclass
class Run:
    usd_so_far: list[float]  # after each turn, by the gateway's own counters
    prompt_tokens: list[int]
    cached_share: float


def run(stage: Stage, dialogue: Dialogue, history: dict[str, Any]) -> Run:
    tenant, model, usd_so_far = stage.tenant(**history), CachingModel(), []
    for asked, model.reply in turns_of(dialogue.messages):
        stage.provider.reset()
        stage.provider.rule = model
        tenant.post(*asked, mode="append").raise_for_status()
        if history.get("strategy") == "summary":
            settle(tenant)
        usd_so_far.append(tenant.counters()["cost_nano_usd"] / 1e9)
    counters = tenant.counters()
    cached_share = counters.get("cached_tokens", 0) / counters["prompt_tokens"]
    return Run(usd_so_far, model.prompt_tokens, cached_share)


def usd(runs: list[Run]) -> float:
    return sum(each.usd_so_far[-1] for each in runs)


def mean_prompt(runs: list[Run]) -> float:
    return mean(tokens for each in runs for tokens in each.prompt_tokens)


def plot(results: dict[str, list[Run]], path: Path) -> None:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name in VARIANTS:
        longest = max(results[name], key=lambda each: len(each.usd_so_far)).usd_so_far
        axes.plot(range(1, len(longest) + 1), longest, label=name)
    axes.legend(frameon=False)
    axes.set(xlabel="Turns", ylabel="Cost so far, without replies (USD)")
    axes.set_title(f"One conversation at max_tokens {MAX_TOKENS}, with a prefix cache", loc="left")
    axes.margins(0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--plot", type=Path, help="where to write the longest conversation's plot")
    arguments = parser.parse_args()
    dialogues = read_locomo(arguments.locomo)
    use_vocabulary_folder()
    with staged() as stage:

        def measure(history: Json) -> list[Run]:
            return [run(stage, each, {"max_tokens": MAX_TOKENS} | history) for each in dialogues]

        results = {name: measure(history) for name, history in VARIANTS.items()}
        equal = round(MAX_TOKENS * mean_prompt(results[STILL]) / mean_prompt(results[SLIDING]))
        results[f"{SLIDING}, max_tokens {equal}"] = measure({"low_water": 1.0, "max_tokens": equal})
    print(f"{sum(len(each.usd_so_far) for each in results[STILL]):,} turns")
    for name, runs in results.items():
        print(
            f"{name:40} ${usd(runs):6.2f}  {usd(runs) / usd(results[STILL]):5.2f} times  "
            f"mean prompt {mean_prompt(runs):6,.0f}  "
            f"cached {mean(each.cached_share for each in runs):4.0%}"
        )
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
