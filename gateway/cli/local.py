"""What `gateway serve` leaves in the data folder for the other commands: its address and keys."""

from pathlib import Path

import click

from gateway.core.settings import Config

ADMIN_KEY_FILE = "admin.key"
TENANT_KEY_FILE = "tenant.key"
URL_FILE = "gateway.url"

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    help="The config file.  [default: $GATEWAY_CONFIG, or ./config.yaml]",
)
url_option = click.option(
    "--url",
    envvar="GATEWAY_URL",
    show_envvar=True,
    help="The gateway's address.  [default: the local one]",
)


def saved(config: Config, name: str) -> str | None:
    file = Path(config.data_dir) / name
    return file.read_text(encoding="utf-8").strip() if file.exists() else None


def own_url(config: Config) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(config.server.host, config.server.host)
    return f"http://{f'[{host}]' if ':' in host else host}:{config.server.port}"


def local_url(config: Config) -> str:
    """A flag of `gateway serve` may have moved it from where the config file says."""
    return saved(config, URL_FILE) or own_url(config)
