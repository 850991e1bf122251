"""`gateway export`."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from gateway.cli.admin_client import Admin, with_admin
from gateway.cli.progress import progress


@click.command()
@click.argument("tenant")
@click.option("--user", help="Only this end user's conversations.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="[default: standard output]",
)
@with_admin
def export(admin: Admin, tenant: str, user: str | None, output: Path | None) -> None:
    """Write a tenant's conversations as JSON Lines."""
    if user == "":
        raise click.BadParameter(
            "is empty; leave it out to export the whole tenant", param_hint="--user"
        )
    response = admin.send("GET", "tenants", tenant, "export", params={"user": user}, stream=True)
    done = 0
    try:
        with ExitStack() as stack:
            advance = stack.enter_context(
                progress("Exported", int(response.headers["x-total-count"]))
            )
            # Into a draft first, so that a broken export never replaces a good file.
            folder = output and stack.enter_context(tempfile.TemporaryDirectory(dir=output.parent))
            draft = Path(folder, "export") if folder else None
            with click.open_file(draft or "-", "wb") as file:
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    advance(lines := chunk.count(b"\n"))
                    done += lines
            if draft and output:
                draft.chmod(0o600)
                draft.replace(output)
    except OSError as error:
        raise click.ClickException(
            f"Cannot write {output or 'the export'}: {error.strerror}"
        ) from None
    click.echo(f"Exported {done:,} conversations.", err=True)
