"""`gateway usage`."""

from urllib.parse import quote

import click

from gateway.cli.admin_client import Admin, with_admin
from gateway.cli.output import print_json, print_table
from gateway.core.jsontext import Json

_COLUMNS = {
    "requests": "Requests",
    "failed_requests": "Failed",
    "prompt_tokens": "Prompt",
    "cached_tokens": "Cached",
    "completion_tokens": "Output",
    "cost_usd": "USD",
}
_CALL_COLUMNS = {
    "day": "Day",
    "request_id": "Request",
    "user": "User",
    "conversation": "Conversation",
    "model": "Model",
    "outcome": "Outcome",
    "prompt_tokens": "Prompt",
    "completion_tokens": "Output",
    "cost_usd": "USD",
}


@click.command()
@click.argument("tenant", required=False)
@click.option("--month", metavar="YYYY-MM", help="[default: this month]")
@click.option("--start", metavar="YYYY-MM-DD", help="The first day.")
@click.option("--end", metavar="YYYY-MM-DD", help="The last day.")
@click.option(
    "--by",
    "group_by",
    type=click.Choice(["day", "model", "user", "key"]),
    help="For one tenant.  [default: day]",
)
@click.option("--user", help="Only this end user, of one tenant.")
@click.option("--calls", is_flag=True, help="List one tenant's calls, newest first.")
@click.option("--key", metavar="KEY_ID", help="With --calls: only this key's.")
@click.option("--model", help="With --calls: only this model's.")
@click.option("--conversation", help="With --calls: only this conversation's.")
@click.option("--limit", type=click.IntRange(1), help="With --calls: how many.  [default: 100]")
@click.option("--format", "output", type=click.Choice(["table", "json", "csv"]), default="table")
@with_admin
def usage(
    admin: Admin,
    tenant: str | None,
    output: str,
    user: str | None,
    calls: bool,
    limit: int | None,
    **query: str | None,
) -> None:
    """Tokens and spend of one tenant, or of all with one row each."""
    for flag, given in {"--by": query["group_by"], "--user": user, "--calls": calls}.items():
        if given and not tenant:
            raise click.UsageError(f"{flag} needs a TENANT.")
    if calls and tenant:
        if query["group_by"] or output == "csv":
            raise click.UsageError("--calls takes neither --by nor --format csv.")
        return _print_calls(_calls(admin, tenant, query | {"user": user}, limit or 100), output)
    for name in ("key", "model", "conversation", "limit"):
        if limit if name == "limit" else query[name]:
            raise click.UsageError(f"--{name} needs --calls.")
    path = ("tenants", tenant, "usage") if tenant else ("usage",)
    headers = {"x-user-id": quote(user, safe="")} if user else {}
    if output == "csv":
        sheet = admin.send("GET", *path, params=query | {"format": "csv"}, headers=headers)
        return click.echo(sheet.content, nl=False)
    return _print_report(admin.call("GET", *path, params=query, headers=headers), output)


def _calls(admin: Admin, tenant: str, query: Json, most: int) -> list[Json]:
    calls: list[Json] = []
    page: Json = {"has_more": True, "last_id": None}
    while page["has_more"] and len(calls) < most:
        paging = {"after": page["last_id"], "limit": min(1000, most - len(calls))}
        page = admin.call("GET", "tenants", tenant, "usage", "calls", params=query | paging)
        calls += page["data"]
    return calls


def _print_calls(calls: list[Json], output: str) -> None:
    if output == "json":
        return print_json(calls)
    cells = [[call.get(name) for name in _CALL_COLUMNS] for call in calls]
    return print_table(list(_CALL_COLUMNS.values()), cells, first_number=6)


def _print_report(report: Json, output: str) -> None:
    if output == "json":
        return print_json(report)
    label, totals = report["group_by"], report["totals"]
    click.echo(f"{report['start']} to {report['end']} ({report['timezone']})")
    rows = [*report["data"], totals | {label: "Total"}]
    cells = [[row.get("key_name") or row[label], *(row[name] for name in _COLUMNS)] for row in rows]
    print_table([label.title(), *_COLUMNS.values()], cells, first_number=1)
    return click.echo(
        f"Unpriced calls: {totals['unpriced_requests']:,}. "
        f"Estimated calls: {totals['estimated_requests']:,}. "
        f"Lost holds: ${totals['lost_usd']}."
    )
