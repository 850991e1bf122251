"""Codex and Claude Code each do a task and are resumed, on each kind of provider."""

import json
from pathlib import Path
from typing import Any

from bench.clients.stage import Stage, call, check, recipes
from tests.support.provider import Plan

_PATCH = "*** Begin Patch\n*** Add File: made.txt\n+Tofu\n*** End Patch\n"
_ERRAND = "Feed the cat."
_NOTE = "The cat is 7 years old."


def codex(stage: Stage, installed: Path) -> None:
    command = [installed / "node_modules/.bin/codex", "exec", "--skip-git-repo-check"]
    command += ["-c", 'sandbox_mode="workspace-write"', "-c", "features.daemon_auto_start=false"]
    read = call("exec_command", cmd="cat note.txt")
    script = (
        f"text(await tools.exec_command({{cmd: 'cat note.txt'}}));"
        f"await tools.apply_patch({json.dumps(_PATCH)})"
    )
    in_shell = [read, call("exec_command", cmd="echo Tofu > made.txt")]
    delegations = {
        "gpt-6-sol": call("collaboration__spawn_agent", task_name="errand", message=_ERRAND),
        "my-model": call("multi_agent_v1__spawn_agent", message=_ERRAND),
    }
    for model, plans in {
        "gpt-5.5": [read, call("apply_patch", input=_PATCH)],
        "gpt-6-sol": [call("functions__exec", input=script)],
        "my-model": in_shell,
        "responses": in_shell,
        "messages": in_shell,
    }.items():
        _begin(stage, plans)
        (stage.home / ".codex").mkdir()
        (stage.home / ".codex/config.toml").write_text(stage.aimed(recipes("toml")["Codex"]))
        said = stage.run(*command, "-m", model, "Do the task.")
        said += stage.run(*command, "-m", model, "resume", "--last", "Go on.")
        _check_session(stage, f"Codex as {model}", said)
        if model in delegations:
            _begin_errand(stage, delegations[model])
            stage.run(*command, "-m", model, "resume", "--last", "Delegate.")
            _check_errand(stage, f"Codex as {model}")


def claude_code(stage: Stage, installed: Path) -> None:
    (binary,) = installed.glob("venv/lib/*/site-packages/claude_agent_sdk/_bundled/claude")
    for model in ("responses", "messages", "claude-opus-5-5", "my-model"):
        _begin(stage, [])
        note, made = (str(stage.work / name) for name in ("note.txt", "made.txt"))
        plans = call("Read", file_path=note), call("Write", file_path=made, content="Tofu\n")
        stage.provider.plans.extendleft(reversed(plans))
        stage.export(recipes("sh")["Claude Code"])
        stage.env["CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL"] = "1"
        command = [binary, "--model", model, "--permission-mode", "acceptEdits", "-p"]
        said = stage.run(*command, "Do the task.") + stage.run(*command, "Go on.", "--continue")
        _check_session(stage, f"Claude Code as {model}", said)
    check(stage.provider.last.body["max_tokens"] == 16_000, "Claude Code: the recipe's reply limit")
    errand = call("Agent", description="Errand", prompt=_ERRAND, run_in_background=False)
    _begin_errand(stage, errand)
    stage.run(*command, "Delegate.", "--continue")
    _check_errand(stage, "Claude Code")
    stage.run(*command, "/compact", "--continue")
    stage.run(*command, "And now?", "--continue")
    (id_,) = stage.conversations()
    is_kept = "Done." in stage.tenant.texts(id_, replaced=True)
    check(is_kept and "Done." not in stage.tenant.texts(id_), "Claude Code: /compact replaces")
    stage.check_bill("Claude Code")


def _begin(stage: Stage, plans: list[Plan]) -> None:
    stage.begin(strategy="none", mode="replace")
    (stage.work / "note.txt").write_text(_NOTE)
    stage.provider.then(*plans, "Done.", "Resumed.")


def _check_session(stage: Stage, name: str, said: str) -> None:
    last, made = stage.provider.last.body, stage.work / "made.txt"
    sent = json.dumps(last.get("messages") or last["input"])
    is_done = (
        made.exists() and made.read_text() == "Tofu\n" and said.split() == ["Done.", "Resumed."]
    )
    check(is_done, f"{name}: read a file, wrote one, and was resumed", said + sent[-2000:])
    counts = [sent.count(text) for text in ("Do the task.", _NOTE, '"Done."', "Go on.")]
    check(counts == [1] * 4, f"{name}: the last prompt holds each step once", counts)
    ids = stage.conversations()
    check(len(ids) == 1 and "" not in ids, f"{name}: one conversation", ids)
    replies = [m for m in stage.tenant.messages(*ids) if m["text"] in ("Done.", "Resumed.")]
    cost = round(float(stage.tenant.conversation(*ids)["cost_usd"]) * 1e9)
    is_whole = len(replies) == 2 and cost == stage.provider.billed_nano
    check(is_whole, f"{name}: it holds both replies and the whole cost", (replies, cost))
    stage.check_bill(name)


def _begin_errand(stage: Stage, delegation: Plan) -> None:
    """The delay lets a sub-agent that runs in the background finish first."""
    stage.provider.then(delegation, Plan("Delegated.", delay_s=5))

    def sub_agent(body: dict[str, Any]) -> Plan | None:
        is_asked = any(m["role"] == "user" and _ERRAND in str(m) for m in body["messages"])
        return Plan("Ran it.") if is_asked and "Delegated." not in str(body) else None

    stage.provider.rule = sub_agent


def _check_errand(stage: Stage, name: str) -> None:
    is_asked = any(stage.provider.rule(received.body) for received in stage.provider.received)
    check(is_asked, f"{name}: a sub-agent is given its task")
    stage.provider.rule = lambda _: None
    ids, unstored = (
        stage.conversations(),
        [e for e in stage.tenant.ledger() if e["text"] != "stored"],
    )
    texts = stage.tenant.texts(min(ids))
    holds = len(ids) == len(unstored) == 1 and "Delegated." in texts and "Ran it." not in texts
    check(holds, f"{name}: a sub-agent is metered to the session, and not stored", (ids, texts))
    stage.check_bill(name)
