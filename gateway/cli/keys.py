"""`gateway keys`."""

from datetime import UTC, datetime

import click

from gateway.cli.admin_client import Admin, settings_option, with_admin
from gateway.cli.output import described, json_option, print_json, print_table, utc_time
from gateway.core.text.jsontext import Json


@click.group()
def keys() -> None:
    """Issue, list, change and revoke a tenant's keys."""


@keys.command("list")
@click.argument("tenant")
@click.option("--revoked", is_flag=True, help="Also those that are gone.")
@json_option
@with_admin
def list_(admin: Admin, tenant: str, revoked: bool, as_json: bool) -> None:
    """List a tenant's keys, without their secrets."""
    found = admin.call("GET", "tenants", tenant, "keys", params={"revoked": revoked})["data"]
    if as_json:
        return print_json(found)
    rows = [
        (
            k["id"],
            k["name"],
            k["hint"],
            k["source"],
            utc_time(k["expires_at"]),
            utc_time(k["last_used_at"]),
            described(k["limits"]),
            ",".join(k["tags"]),
            ",".join(k["scopes"] or ["(all)"]),
            "revoked" if k["revoked"] else k["blocked"],
        )
        for k in found
    ]
    headings = ("Key", "Name", "Secret", "Source", "Expires (UTC)", "Last used (UTC)", "Limits")
    return print_table((*headings, "Tags", "Scopes", "Blocked"), rows)


@keys.command()
@click.argument("tenant")
@click.option("--name", default="", help="What the key is for.")
@click.option("--expires", type=click.DateTime(), help="When it stops working, in UTC.")
@settings_option
@json_option
@with_admin
def create(
    admin: Admin, tenant: str, name: str, expires: datetime | None, settings: Json, as_json: bool
) -> None:
    """Issue a key. Its secret is printed once."""
    expires_at = expires and int(expires.replace(tzinfo=UTC).timestamp())
    key = admin.call(
        "POST", "tenants", tenant, "keys", json={"name": name, "expires_at": expires_at} | settings
    )
    if as_json:
        return print_json(key)
    click.echo(f"Issued {key['id']}. Keep this secret; it is not shown again:", err=True)
    return click.echo(key["key"])


@keys.command()
@click.argument("tenant")
@click.argument("key_id")
@settings_option
@with_admin
def change(admin: Admin, tenant: str, key_id: str, settings: Json) -> None:
    """Change a key's name, expiry, limits, tags, scopes or history settings."""
    print_json(admin.call("PATCH", "tenants", tenant, "keys", key_id, json=settings))


@keys.command()
@click.argument("tenant")
@click.argument("key_id")
@with_admin
def revoke(admin: Admin, tenant: str, key_id: str) -> None:
    """Revoke a key, on every worker at once."""
    admin.call("DELETE", "tenants", tenant, "keys", key_id)
    click.echo(f"Revoked {key_id}.")
