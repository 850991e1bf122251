"""Keeps a copy of the tenants, key hashes and encrypted provider keys made at run time.

A Redis has an era, which is lost with its data. Rows of the present era follow Redis. Those of an
earlier one wait for `gateway restore`, so that an empty Redis never empties the copy.
"""

import secrets
import time

import msgspec
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.archive.database import Database
from gateway.archive.inserting import insert_rows
from gateway.archive.rows import pairs
from gateway.archive.schema import registry
from gateway.archive.writer import lock_tenant
from gateway.core.settings import TenantSettings
from gateway.core.tenants import Key
from gateway.store import keys
from gateway.store.link import Link
from gateway.store.registry import Registry

_HASHES = {"tenant": keys.TENANTS, "key": keys.KEYS}
_OF_TENANT = {"credential": keys.CREDENTIALS, "former key": keys.FORMER_KEYS}
_LOCK = "(registry)"  # no tenant's id

_c = registry.c


async def save_registry(database: Database, link: Link) -> None:
    async def work(connection: AsyncConnection) -> None:
        await lock_tenant(connection, _LOCK)
        era = await _era(link)
        now = {
            (kind, n): v
            for kind, name in _HASHES.items()
            for n, v in (await _hash(link, name)).items()
        }
        for tenant in map(bytes.decode, await link.command("SMEMBERS", keys.USAGE_TENANTS)):
            for kind, prefix in _OF_TENANT.items():
                now |= {
                    (kind, f"{tenant} {n}"): v
                    for n, v in (await _hash(link, prefix + tenant)).items()
                }
        if era != await _era(link):
            return
        found = await connection.execute(select(_c.kind, _c.name, _c.value).where(_c.era == era))
        saved = {(kind, name): value for kind, name, value in found}
        for (kind, name), value in saved.items():
            if now.get((kind, name)) != value:
                await connection.execute(
                    registry.delete().where(_c.era == era, _c.kind == kind, _c.name == name)
                )
        rows = [
            {"era": era, "kind": kind, "name": name, "value": value}
            for (kind, name), value in now.items()
            if saved.get((kind, name)) != value
        ]
        await insert_rows(connection, registry, rows)

    await database.write(work)


async def restore_registry(database: Database, link: Link) -> tuple[int, int]:
    """Returns how many tenants and keys came back. What has been set up again since stays."""
    era, present = await _era(link), Registry(link)
    rows = await database.rows(select(registry).where(_c.era != era))
    tenants = issued = 0
    # Keys last, so that none works before its tenant's own provider keys are back.
    rows = sorted(rows, key=lambda row: row.era, reverse=True)
    for row in sorted(rows, key=lambda row: (row.kind != "tenant", row.kind == "key")):
        if row.kind == "tenant":
            settings = msgspec.json.decode(row.value, type=TenantSettings)
            # A gateway that finds Redis empty makes its first tenant again, with no settings.
            tenants += await present.create_tenant(
                row.name, settings
            ) or await present.change_tenant(row.name, TenantSettings(), settings)
        elif row.kind in _OF_TENANT:
            tenant, _, field = row.name.partition(" ")
            write = [("HSETNX", _OF_TENANT[row.kind] + tenant, field, row.value.decode())]
            await link.run_at(
                "registry_write", keys.REVISION, keys.KEYS, "", "", msgspec.json.encode(write)
            )
        elif not await present.key(row.name):
            await present.add_key(row.name, msgspec.json.decode(row.value, type=Key))
            issued += 1
    await save_registry(database, link)
    await database.write(lambda c: c.execute(registry.delete().where(_c.era != era)))
    return tenants, issued


async def _era(link: Link) -> str:
    fresh = f"{time.time_ns() // 1000}-{secrets.token_hex(4)}"
    found = await link.run_at("command", keys.ARCHIVE_ERA, "SET", fresh, "NX", "GET")
    return found.decode() if found else fresh


async def _hash(link: Link, name: str) -> dict[str, bytes]:
    found, cursor = dict[str, bytes](), b""
    while cursor != b"0":
        cursor, flat = await link.command("HSCAN", name, cursor or 0, "COUNT", 500)
        found |= {field.decode(): value for field, value in pairs(flat).items()}
    return found
