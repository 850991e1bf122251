"""The `gateway` command. A subcommand's module is loaded only when it runs, for a quick start."""

import gc
import os
from importlib import import_module
from typing import Any

import click

from gateway.core.errors import StartupError

_COMMANDS = {
    "serve": "serve:serve",
    "check": "check:check",
    "chat": "chat:chat",
    "tenants": "tenants:tenants",
    "plans": "plans:plans",
    "keys": "keys:keys",
    "tokens": "tokens:tokens",
    "usage": "usage:usage",
    "call": "call:call",
    "feedback": "feedback:feedback",
    "files": "files:files",
    "credits": "credits:credits",
    "invoices": "invoices:invoices",
    "credentials": "credentials:credentials",
    "staff": "staff:staff",
    "audit": "audit:audit",
    "export": "export:export",
    "import": "import_:import_",
    "simulate": "simulate:simulate",
    "restore": "restore:restore",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"gateway.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(20_000)  # imports make little garbage, and looking for it slows a start
        # Before numpy loads. Its threads would spin on every core after each of recall's products.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        try:
            return super().invoke(ctx)
        except StartupError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands)
@click.version_option(package_name="turnkeep")
def main() -> None:
    """Turnkeep: an OpenAI-compatible gateway that keeps conversations and meters every call."""
