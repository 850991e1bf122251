"""`gateway check`."""

from pathlib import Path

import click

from gateway.cli.local import config_option
from gateway.reload import checked_config


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@config_option
def check(file: Path | None, config_path: Path | None) -> None:
    """Test a config file, as a start or a reload would. Nothing is connected to."""
    config = checked_config(file or config_path)
    counts = (f"{len(getattr(config, name))} {name}" for name in ("upstreams", "models", "tenants"))
    click.echo(f"The config is sound: {', '.join(counts)}.")
