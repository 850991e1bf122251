"""Runs the documented recipes as they stand, and each library's other ways in `programs/`.

The scripted model calls the first tool that it is offered, and then answers with every question and
result in its prompt. So a program sees for itself whether anything was lost or doubled.
"""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from bench.clients.stage import Stage, call, check, recipes
from tests.support.provider import Plan

_HEARD = re.compile(r"My name is Mina\.|What is my name\?|I live in Busan\.|sunny")


def documented(stage: Stage, installed: Path) -> None:
    for language, name in {"python": "recipe.py", "js": "recipe.mjs"}.items():
        for heading, code in recipes(language).items():
            _begin(stage, installed)
            (stage.work / name).write_text(code)
            said = stage.run(_interpreter(installed, name), name)
            remembers = re.search(r"^My name is Mina\.( sunny)? What is my name\?", said, re.M)
            check(bool(remembers), f"{heading}: the recipe's second turn holds the first", said)
            stage.check_bill(heading)


def programs(stage: Stage, installed: Path) -> None:
    folder = Path(__file__).with_name("programs")
    for program in sorted(folder.glob("with_*")):
        _begin(stage, installed)
        shutil.copytree(folder, stage.work, dirs_exist_ok=True)
        print(stage.run(_interpreter(installed, program.name), program.name), end="")
        stage.check_bill(program.name)


def _interpreter(installed: Path, program: str) -> Path | str:
    return installed / "venv/bin/python" if program.endswith(".py") else "node"


def _begin(stage: Stage, installed: Path) -> None:
    stage.begin()
    stage.provider.rule = _answer
    (stage.work / "node_modules").symlink_to(installed / "node_modules")
    key, url = stage.env["TURNKEEP_KEY"], stage.gateway.url
    stage.env |= {"OPENAI_API_KEY": key, "OPENAI_BASE_URL": f"{url}/v1"}
    stage.env |= {"ANTHROPIC_API_KEY": key, "ANTHROPIC_BASE_URL": url}


def _answer(body: dict[str, Any]) -> Plan:
    messages = body.get("messages") or body["input"]
    heard = _HEARD.findall(json.dumps([m for m in messages if m.get("role") != "assistant"]))
    if body.get("tools") and heard[-1] != "sunny":
        return call("weather", city="Busan")
    return Plan(" ".join(heard))
