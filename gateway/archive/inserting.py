"""Many rows at once."""

from sqlalchemy import Table, bindparam
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.archive.rows import Row


async def insert_rows(connection: AsyncConnection, table: Table, rows: list[Row]) -> None:
    if rows:
        await connection.execute(table.insert(), rows)


async def update_rows(connection: AsyncConnection, table: Table, rows: list[Row]) -> None:
    if rows:
        for row in rows:
            row["old_id"] = row.pop("id")
        await connection.execute(table.update().where(table.c.id == bindparam("old_id")), rows)
