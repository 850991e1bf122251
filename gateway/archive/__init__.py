"""The archive: conversations and the ledger in SQL. Database errors stop here."""
