"""python -m bench.chaos: prints the figures, and fails if the audit finds anything."""

import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from bench.chaos.audit import audit, settle
from bench.chaos.site import Site
from bench.chaos.storm import schedule, storm
from tests.support.databases import SERVERS


@click.command()
@click.option("--seed", default=1)
@click.option("--turns", default=20_000, type=click.IntRange(100, 200_000))
@click.option("--faults", default=20, type=click.IntRange(0, 100))
@click.option("--clients", default=48, type=click.IntRange(1, 500))
@click.option("--workers", default=2, type=click.IntRange(1, 8), help="For each gateway.")
@click.option("--archive", default="postgresql", type=click.Choice(["off", *SERVERS]))
@click.option("--cluster", is_flag=True, help="Run on a Redis Cluster.")
@click.option("--minutes", default=40, type=click.IntRange(1, 180), help="The most, for the turns.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder for logs and data.")
def main(
    seed: int,
    turns: int,
    faults: int,
    clients: int,
    workers: int,
    archive: str,
    cluster: bool,
    minutes: int,
    keep: Path | None,
) -> None:
    with (
        tempfile.TemporaryDirectory() as spare,
        Site(keep or Path(spare), seed, workers, archive, cluster) as site,
    ):
        began = time.monotonic()
        journal = asyncio.run(storm(site, seed, turns, faults, clients, 60 * minutes))
        calmed = time.monotonic()
        settle(site)
        settled = time.monotonic()
        result = audit(site, journal.replies)
        seconds = {"turns": calmed - began, "settling": settled - calmed}
        seconds["audit"] = time.monotonic() - settled
    if (taken := journal.turns.total()) < turns:
        result.findings["time"].append(f"only {taken} turns fitted in {minutes} minutes")
    report = {
        "seconds": {phase: round(length, 1) for phase, length in seconds.items()},
        "faults": Counter(fault.__name__ for fault in schedule(site, seed, turns, faults).values()),
        "provider": site.model.moods,
        "turns": journal.turns,
        "tries": journal.tries,
        "audit": dict(sorted(result.figures.items())),
        "findings": {check: len(found) for check, found in result.findings.items()},
        "first findings": {check: found[:20] for check, found in result.findings.items()},
    }
    click.echo(json.dumps(report, indent=2))
    sys.exit(bool(result.findings))


main()
