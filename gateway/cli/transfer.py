"""`gateway export` and `gateway import`."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import click

from gateway.cli.admin_client import Admin, with_admin
from gateway.core.errors import GatewayError, invalid
from gateway.core.exported import MAX_LINE_MB, MAX_LINE_VALUES, Exported, check_exported
from gateway.core.jsontext import parse_body
from gateway.core.validation import convert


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
    progress = _Progress("Exported", int(response.headers["x-total-count"]))
    try:
        with ExitStack() as stack:
            # Into a draft first, so that a broken export never replaces a good file.
            folder = output and stack.enter_context(tempfile.TemporaryDirectory(dir=output.parent))
            draft = Path(folder, "export") if folder else None
            with click.open_file(draft or "-", "wb") as file:
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    progress.advance(chunk.count(b"\n"))
            if draft and output:
                draft.chmod(0o600)
                draft.replace(output)
    except OSError as error:
        raise click.ClickException(
            f"Cannot write {output or 'the export'}: {error.strerror}"
        ) from None
    click.echo(f"Exported {progress.done:,} conversations.", err=True)


@click.command("import")
@click.argument("tenant")
@click.argument("file", type=click.File("rb"))
@click.option("--replace", is_flag=True, help="Replace conversations whose ids are taken.")
@with_admin
def import_(admin: Admin, tenant: str, file: IO[bytes], replace: bool) -> None:
    """Read an export back. The whole file is checked before anything is stored."""
    admin.call("GET", "tenants", tenant)
    with tempfile.TemporaryFile("w+", encoding="utf-8-sig") as copy:  # a pipe can be read only once
        shutil.copyfileobj(file, copy.buffer)
        progress = _Progress("Imported", _check(copy))
        skipped = 0
        for _, line in _lines(copy):
            reply = admin.call(
                "POST", "tenants", tenant, "import", content=line, params={"replace": replace}
            )
            skipped += not reply["imported"]
            progress.advance(1)
    click.echo(f"Imported {progress.done - skipped:,} conversations.")
    if skipped:
        click.echo(f"Skipped {skipped:,} whose ids are taken. --replace overwrites those.")


def _check(file: IO[str]) -> int:
    seen: dict[str, int] = {}
    for number, line in _lines(file):
        try:
            if len(line) > MAX_LINE_MB * 2**20:
                raise invalid(None, f"it is longer than {MAX_LINE_MB} MB.")
            exported = convert(parse_body(line, MAX_LINE_VALUES), Exported)
            check_exported(exported)
            if seen.setdefault(exported.id, number) != number:
                raise invalid("id", f"{exported.id!r} is also on line {seen[exported.id]}.")
        except GatewayError as error:
            advice = "Each line must hold one conversation. Nothing was imported."
            raise click.ClickException(
                f"Line {number}: {error.message.rstrip('.')}. {advice}"
            ) from None
    return len(seen)


def _lines(file: IO[str]) -> Iterator[tuple[int, bytes]]:
    file.seek(0)
    try:
        yield from ((number, line.encode()) for number, line in enumerate(file, 1) if line.strip())
    except UnicodeDecodeError:
        raise click.ClickException(
            "The file is not UTF-8. Save it as UTF-8. Nothing was imported."
        ) from None


class _Progress:
    """A line on standard error for each thousand, which also reads well in a log."""

    def __init__(self, verb: str, total: int) -> None:
        self._verb, self._total, self.done = verb, total, 0

    def advance(self, count: int) -> None:
        before, self.done = self.done, self.done + count
        if self.done // 1000 > before // 1000:
            print(f"{self._verb} {self.done:,} of {self._total:,}", file=sys.stderr)
