"""`gateway restore`. It goes to Redis and SQL itself, so it can run before any gateway does."""

import asyncio
from contextlib import ExitStack
from pathlib import Path

import click
from msgspec.structs import replace

from gateway.archive.archive import Archive
from gateway.archive.credit import CreditRestorer
from gateway.archive.memories import restore_memories
from gateway.archive.registry import restore_registry
from gateway.archive.restoring import restore_conversations
from gateway.archive.spend import SpendRestorer
from gateway.archive.writer import rounds_of
from gateway.cli.local import config_option
from gateway.config import load_config
from gateway.core.errors import GatewayError
from gateway.core.money import to_usd
from gateway.core.settings import Config, archive_url
from gateway.store.keys import key
from gateway.store.private_redis import private_redis, running_access
from gateway.store.store import Store
from gateway.worker.directory import check_format

_NOT_RESTORED = (
    "Not restored: what SQL had not yet received, replies kept for retries, rate limits, the "
    "ledger in Redis (its entries are in the table `calls`), and the counters trimmed_tokens, "
    "refused_requests and saved_nano_usd since the archive began."
)


@click.command()
@click.argument("tenants", nargs=-1)
@config_option
def restore(tenants: tuple[str, ...], config_path: Path | None) -> None:
    """Bring conversations and spend back from the archive, after Redis has lost them.

    Without TENANTS, it restores them all, with the tenants and keys that were made at run time.
    It changes nothing that Redis has, so it is safe to run again.
    """
    config = load_config(config_path, only=("data_dir", "redis", "archive", "retention"))
    if not (url := archive_url(config)):
        raise click.ClickException("There is no archive to restore from. Set archive.url.")
    if url.startswith("sqlite:///") and not Path(url.removeprefix("sqlite:///")).exists():
        raise click.ClickException(f"There is no archive at {url}.")
    with ExitStack() as stack:
        if not config.redis.url and not config.redis.sentinel:
            data_dir = Path(config.data_dir)
            access = running_access(data_dir) or stack.enter_context(private_redis(data_dir))
            config = replace(config, redis=replace(config.redis, url=access.url))
        asyncio.run(_restore(config, url, list(tenants)))
    click.echo(_NOT_RESTORED)


async def _restore(config: Config, url: str, wanted: list[str]) -> None:
    store = Store(config)
    archive = Archive(url, config, store.link)
    try:
        await check_format(store.registry)
        known = sorted(await archive.database.read(rounds_of, timeout_s=60))
        if unknown := [tenant for tenant in wanted if tenant not in known]:
            raise click.ClickException(f"The archive has no tenant {unknown[0]!r}.")
        await archive.erasures.follow()
        for tenant in wanted or known:
            await _restore_tenant(config, store, archive, tenant)
        if not wanted:  # last, so that no key works before its tenant's budget holds
            tenants, keys = await restore_registry(archive.database, store.link)
            click.echo(
                f"Restored {tenants:,} tenants and {keys:,} keys that were made at run time."
            )
    except GatewayError as error:
        cause = archive.database.problem or error.message.rstrip(".")
        raise click.ClickException(f"The restore stopped: {cause}. Run it again.") from None
    finally:
        await archive.close(is_paused=True)
        await store.link.close()


async def _restore_tenant(config: Config, store: Store, archive: Archive, tenant: str) -> None:
    database, link = archive.database, store.link
    await store.spend.list_tenant(tenant)
    await archive.drain(tenant)  # erasures and calls since the loss
    kept_days = config.retention.daily_counter_days
    spent = await SpendRestorer(database, link, tenant, kept_days).restore()
    await CreditRestorer(database, link, tenant, archive.drain).restore()
    outcomes = await restore_conversations(database, link, tenant)
    click.echo(
        f"{tenant}: restored {outcomes['restored']:,} conversations and ${to_usd(spent)} of spend."
    )
    if users := await restore_memories(database, store, tenant):
        await archive.drain(tenant)
        click.echo(f"{tenant}: restored the memories of {users:,} end users.")
    if taken := outcomes["taken"]:
        click.echo(f"{tenant}: {taken:,} stay only in SQL, since their ids have been used again.")
    else:
        await link.command("HDEL", key("archive", tenant), "awaits_restore")
