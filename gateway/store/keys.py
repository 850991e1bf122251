"""The name of every Redis key. Lua gets the same table, through `key(name, ...)`.

A tenant's keys carry its id as a hash tag, so one script can commit a turn on Redis Cluster.
Apart from that id, a name holds only dates, fixed words and hashes.
"""

FORMAT_VERSION = 2

USAGE_TENANTS = "gw:usage:tenants"

REGISTRY = "gw:registry:{all}:"
FORMAT = REGISTRY + "format"
REVISION = REGISTRY + "revision"
TENANTS = REGISTRY + "tenants"
KEYS = REGISTRY + "keys"  # hash of a secret -> its key
KEYS_OF_TENANT = REGISTRY + "keys:"  # + tenant; key id -> hash of its secret
LAST_USED = REGISTRY + "last-used:"  # + tenant
SEEDED = REGISTRY + "seeded"
SWEEPER = REGISTRY + "sweeper"

NAMES = {
    "counters": "gw:usage:{%s}:%s",  # total, month:2026-12 or day:2026-12-25
    "breakdown": "gw:usage:{%s}:%s:by:%s",
    "ledger": "gw:usage:{%s}:ledger",
    "held": "gw:usage:{%s}:held",
    "data": "gw:data:{%s}:",
    "conversation": "gw:data:{%s}:c:%s",
    "messages": "gw:data:{%s}:c:%s:messages",
    "replaced": "gw:data:{%s}:c:%s:replaced",
    "index": "gw:data:{%s}:c:%s:index",
    "item_ids": "gw:data:{%s}:c:%s:item-ids",
    "responses": "gw:data:{%s}:c:%s:responses",
    "media": "gw:data:{%s}:c:%s:media",
    "attempt": "gw:data:{%s}:attempt:%s",  # a conversation's latest, or an Idempotency-Key's
    "owned": "gw:data:{%s}:owned:%s:%s",  # expiring keys that go when their owner is erased
    "dropping": "gw:data:{%s}:dropping",  # `owned` sets whose keys are still being removed
    "erased": "gw:data:{%s}:erased:%s:%s",
    "seen": "gw:data:{%s}:seen:%s",
    "item": "gw:data:{%s}:item:%s",
    "listing": "gw:data:{%s}:listing:%s:%s",  # `all` or an end user, then a status
    "expiring": "gw:data:{%s}:expiring",
    "holds": "gw:data:{%s}:holds",
    "hold_leases": "gw:data:{%s}:hold-leases",
    "lost": "gw:data:{%s}:lost:%s",
    "committed": "gw:data:{%s}:committed:%s",
    "rate": "gw:data:{%s}:rate:%s",
    "alerted": "gw:data:{%s}:alerted:%s",
    "jobs": "gw:data:{%s}:jobs",
    "jobs_again": "gw:data:{%s}:jobs-again",
}


def key(name: str, tenant: str, *parts: str) -> str:
    return NAMES[name] % (tenant, *parts)
