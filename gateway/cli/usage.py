"""`gateway usage`."""

import click

from gateway.cli.admin_client import Admin, with_admin
from gateway.cli.output import print_json, print_table

_COLUMNS = {
    "requests": "Requests",
    "failed_requests": "Failed",
    "prompt_tokens": "Prompt",
    "cached_tokens": "Cached",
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
@click.option("--format", "output", type=click.Choice(["table", "json", "csv"]), default="table")
@with_admin
def usage(admin: Admin, tenant: str | None, output: str, **query: str | None) -> None:
    """Tokens and spend of one tenant, or of all with one row each."""
    if query["group_by"] and not tenant:
        raise click.UsageError("--by needs a TENANT.")
    path = ("tenants", tenant, "usage") if tenant else ("usage",)
    if output == "csv":
        return click.echo(
            admin.send("GET", *path, params=query | {"format": "csv"}).content, nl=False
        )
    report = admin.call("GET", *path, params=query)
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
