"""Compares what clients received, what the provider served, and what Redis and SQL hold."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from bench.chaos.archive_audit import archive_findings
from bench.chaos.clients import Reply
from bench.chaos.model import Tokens, tokens_of
from bench.chaos.site import LEASE_S, Site
from tests.archive.archived import Archived
from tests.support.tenant import Tenant

Entry = dict[str, str]

_WORK = ("holds", "hold-leases", "jobs", "jobs-again")
_SUMMED = ("prompt_tokens", "completion_tokens", "cost_nano_usd")


@dataclass
class Audit:
    figures: Counter[str] = field(default_factory=Counter)
    findings: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def settle(site: Site) -> None:
    """Gives commits on disk, expiring holds and jobs a bounded time. The audit names the rest."""
    names = [f"gw:data:{{{tenant}}}:{name}" for tenant in site.tenants for name in _WORK]
    deadline = time.monotonic() + 15 * LEASE_S
    while time.monotonic() < deadline and (
        site.commits_on_disk() or site.redis.client.exists(*names)
    ):
        time.sleep(0.1)
    for tenant in site.tenants.values() if site.archive_url else ():
        with suppress(AssertionError):
            Archived.of(tenant, tenant.gateway, site.archive_url).saved(15 * LEASE_S)


def audit(site: Site, replies: list[Reply]) -> Audit:
    result = Audit()
    for id_, tenant in site.tenants.items():
        own, ledger = [reply for reply in replies if reply.tenant == id_], tenant.ledger()
        served = {tokens for tokens, payer in site.model.bill.items() if payer == id_}
        checks = {
            "history": _history(tenant, own, ledger, result.figures),
            "counters": _counters(tenant, ledger),
            "bill": _bill(own, ledger, served, result.figures),
            "leftovers": _leftovers(tenant),
        }
        if tenant is site.prepaid:
            checks["balance"] = _balance(tenant, sum(site.paid.values()) * 10**9, ledger)
        if site.archive_url:
            checks["archive"] = archive_findings(tenant, site.archive_url, result.figures)
        for name, findings in checks.items():
            for finding in findings:
                result.findings[name].append(f"{id_}: {finding}")
    for path in site.commits_on_disk() + site.commits_on_disk("set-aside"):
        result.findings["leftovers"].append(f"{path} never landed")
    for gateway in site.gateways:
        result.figures["commits that went to disk"] += gateway.log.count('"text":"pending"')
    return result


def _history(
    tenant: Tenant, replies: list[Reply], ledger: list[Entry], figures: Counter[str]
) -> Iterator[str]:
    fate = {entry["request_id"]: entry["text"] for entry in ledger if entry["outcome"] == "ok"}
    by_conversation = defaultdict(list)
    for reply in replies:
        by_conversation[reply.conversation].append(reply)
    for reply in by_conversation.pop("", []):
        figures["replies in no conversation, by design"] += 1
        if reply.style not in ("off", "unnamed"):
            yield f"{reply} names no conversation"
    for conversation, heard in by_conversation.items():
        page = tenant.http.get(f"/v1/conversations/{conversation}/messages?limit=1000").json()
        texts, last = [message["text"] for message in page.get("data", ())], -1
        for reply in heard:
            copies, became = texts.count(reply.text), fate.get(reply.request_id)
            if copies == 1 and texts[(at := texts.index(reply.text)) - 1] == reply.question:
                figures["replies stored exactly once"] += 1
                figures["of those, ahead of an earlier turn"] += at < last
                last = at
            elif (
                not copies
                and became == "held"
                and reply.style == "transcript"
                and texts.count(reply.question) == 1
            ):
                figures["replies to a question that another request had stored"] += 1
            else:
                yield f"{copies} copies after its question, ledger text {became!r}: {reply}"


def _counters(tenant: Tenant, ledger: list[Entry]) -> Iterator[str]:
    expected = Counter(lost_nano_usd=sum(int(e["lost_nano_usd"]) for e in _still_lost(ledger)))
    for entry in ledger:
        if entry["outcome"] != "lost":
            expected.update({name: int(entry[name]) for name in _SUMMED})
            expected["failed_requests" if entry["outcome"] == "failed" else "requests"] += 1
    sums: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name in tenant.redis.scan_iter(f"gw:usage:{{{tenant.id}}}:*", 5000, "hash"):
        view = re.sub(r".*}:|:[\d-]+", "", name)  # a run may cross midnight
        for counter, value in tenant.redis.hgetall(name).items():
            if counter != "cost_usd" and view != "credit-ids":
                sums[view][counter.partition(":")[0]] += int(value)
    for period in ("total", "month", "day"):
        for view in (period, *(f"{period}:by:{part}" for part in ("model", "user", "key"))):
            for name, amount in expected.items():
                is_kept = name.endswith("nano_usd") or not view.startswith("total:by")
                if is_kept and sums[view][name] != amount:
                    yield f"{view} has {name} {sums[view][name]}, and the ledger {amount}"


def _balance(tenant: Tenant, paid_nano: int, ledger: list[Entry]) -> Iterator[str]:
    balance = tenant.counters("balances")["tenant"]
    charged = {
        "ledger": sum(int(entry.get("charge_nano_usd", 0)) for entry in ledger),
        "counter": tenant.counters().get("charge_nano_usd", 0),
    }
    for source, nano in charged.items():
        if balance != paid_nano - nano:
            yield f"{paid_nano} was paid and the {source} charged {nano}, but {balance} is left"


def _still_lost(ledger: list[Entry]) -> list[Entry]:
    landed = {(e["request_id"], e["model"]) for e in ledger if e["outcome"] != "lost"}
    return [entry for entry in ledger if (entry["request_id"], entry["model"]) not in landed]


def _bill(
    replies: list[Reply], ledger: list[Entry], served: set[Tokens], figures: Counter[str]
) -> Iterator[str]:
    booked: dict[Tokens, Entry] = {}
    for entry in ledger:
        if entry["outcome"] in ("lost", "failed") or entry["estimated"] == "1":
            continue
        tokens = Tokens(int(entry["prompt_tokens"]), int(entry["completion_tokens"]))
        if tokens in booked or tokens not in served:
            yield f"booked twice, or never served: {entry}"
        if int(entry["cost_nano_usd"]) != tokens.nano_usd:
            yield f"the provider charged {tokens.nano_usd}: {entry}"
        booked[tokens] = entry
    for reply in replies:
        tokens = tokens_of(int(reply.text.split()[1]))
        entry = booked.get(tokens, {})
        if entry.get("request_id") != reply.request_id:
            yield f"received but not booked: {reply}"
        figures["nano-USD for received replies, by the provider"] += tokens.nano_usd
        figures["nano-USD for received replies, by the ledger"] += int(
            entry.get("cost_nano_usd", 0)
        )

    lost, unbooked = len(_still_lost(ledger)), len(served - set(booked))
    cancelled = sum(e["outcome"] == "cancelled" and e["estimated"] == "1" for e in ledger)
    if unbooked > lost + cancelled:
        yield f"{unbooked} calls lack their usage, but only {lost + cancelled} were cut short"
    figures.update(f"ledger entries: {entry['outcome']}" for entry in ledger)
    figures["ledger entries for summaries"] += sum(e["kind"] == "summary" for e in ledger)
    figures["holds that stayed lost"] += lost


def _leftovers(tenant: Tenant) -> Iterator[str]:
    redis, prefix = tenant.redis, f"gw:data:{{{tenant.id}}}:"
    if held := tenant.counters("held"):
        yield f"still held: {held}"
    names = {name.removeprefix(prefix) for name in tenant.data_keys()}
    conversations = {name for name in names if re.fullmatch(r"c:\w+", name)}
    listed = {f"c:{place[17:]}" for place in redis.zrange(f"{prefix}listing:all:active", 0, -1)}
    for name in listed ^ conversations:
        yield f"{name} is listed or stored, but not both"
    for name in names - conversations:
        if name.startswith("c:"):
            if name.rpartition(":")[0] not in conversations:
                yield f"{name} belongs to no conversation"
        elif not name.startswith(("listing:", "expiring")) and redis.ttl(prefix + name) == -1:
            yield f"{name} is left, and never expires"
