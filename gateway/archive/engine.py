"""From the URL that an operator writes to an engine with an async driver."""

from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError

from gateway.core.errors import StartupError

# The dialect, its driver, and the extra that installs it
_DRIVERS = {
    "sqlite": ("sqlite", "aiosqlite", ""),
    "postgresql": ("postgresql", "asyncpg", "postgresql"),
    "postgres": ("postgresql", "asyncpg", "postgresql"),
    "mysql": ("mysql", "asyncmy", "mysql"),
    "mariadb": ("mysql", "asyncmy", "mysql"),
}


def driver_url(given: str) -> URL:
    """A driver that the URL names, as in `postgresql+psycopg2`, gives way to the gateway's."""
    try:
        url = make_url(given)
        dialect, driver, extra = _DRIVERS[url.get_backend_name()]
    except (ArgumentError, KeyError, ValueError):
        raise StartupError(
            "A database's URL must look like postgresql://user:password@host/name, "
            "mysql://user:password@host/name or sqlite:///file.db."
        ) from None
    if not find_spec(driver):
        raise StartupError(
            f"The driver for {dialect} is not installed. Run `scripts/setup {extra}`, "
            f"or `pip install 'turnkeep[{extra}]'`."
        )
    query = dict(url.query)
    if dialect == "postgresql" and "sslmode" in query:
        query["ssl"] = query.pop("sslmode")
    if dialect == "mysql":
        query["charset"] = "utf8mb4"  # MySQL's `utf8` has no emoji
    return url.set(drivername=f"{dialect}+{driver}", query=query)


def check_archive_url(given: str, data_dir: Path) -> None:
    try:
        url = driver_url(given)
    except StartupError as error:
        raise StartupError(f"archive.url: {error}") from None
    if url.database in (None, "", ":memory:"):
        raise StartupError("archive.url: it must end in the name of a database or a file.")
    folder = Path(url.database or "").parent
    if url.get_backend_name() == "sqlite" and folder != data_dir and not folder.is_dir():
        raise StartupError(f"archive.url: there is no folder {folder}.")


def is_about_the_data(error: BaseException | None) -> bool:
    """As against the server, the network or the settings."""
    state = str(getattr(getattr(error, "orig", error), "sqlstate", ""))
    ours = (ValueError, ArithmeticError, LookupError)
    return isinstance(error, (DataError, IntegrityError, *ours)) or state[:2] in ("22", "23", "54")


def cause_of(error: BaseException) -> str:
    """The database's own first line, without the statement and its values."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    if is_about_the_data(error):  # its message may quote someone's text
        return f"{type(cause).__name__} {getattr(cause, 'sqlstate', '')}".strip()
    return f"{type(cause).__name__}: {cause}".splitlines()[0].rstrip(": .")[:300]
