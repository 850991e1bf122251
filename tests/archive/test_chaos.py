"""A short chaos run that also kills PostgreSQL, and proof that its audit reads the rows."""

import asyncio

from bench.chaos.audit import audit, settle
from bench.chaos.site import Site
from bench.chaos.storm import storm
from tests.support.databases import run_sql


def test_redis_sql_and_the_bill_agree(tmp_path):
    with Site(tmp_path, seed=1, workers=1, database="postgresql") as site:
        journal = asyncio.run(storm(site, seed=1, turns=600, faults=len(site.faults), clients=20))
        settle(site)
        result = audit(site, journal.replies)
        assert result.findings == {}
        assert result.figures["times a conversation was woken"]

        run_sql(site.archive_url, "DELETE FROM calls WHERE id = (SELECT MIN(id) FROM calls)")
        run_sql(site.archive_url, "UPDATE messages SET content = '' WHERE position = 3")
        findings = " ".join(audit(site, []).findings["archive"])
        assert "and None in SQL" in findings
        assert "has other rows than messages" in findings
