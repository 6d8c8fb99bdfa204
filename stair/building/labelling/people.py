"""The owner and the workers. Each is known by the secret in their link."""

import secrets
import time
from sqlite3 import Connection

OWNER = 1
ACTIVE_SECONDS = 24 * 3600


def new_secret() -> str:
    return secrets.token_hex(16)


def owner_secret(db: Connection) -> str:
    db.execute(
        "INSERT OR IGNORE INTO people (id, name, secret, admitted, seen) VALUES (?, 'Owner', ?, 1, ?)",
        (OWNER, new_secret(), time.time()),
    )
    return db.execute("SELECT secret FROM people WHERE id = ?", (OWNER,)).fetchone()[0]


def invite(db: Connection, name: str) -> int:
    owner_secret(db)
    db.execute("INSERT INTO people (name, secret, seen) VALUES (?, ?, ?)", (name, new_secret(), time.time()))
    return db.execute("SELECT last_insert_rowid()").fetchone()[0]


def remove(db: Connection, person: int) -> None:
    """Their link stops working. Their votes stay."""
    db.execute("UPDATE people SET secret = NULL WHERE id = ? AND id != ?", (person, OWNER))
    db.execute("DELETE FROM tasks WHERE person = ?", (person,))


def renew_link(db: Connection, person: int) -> None:
    db.execute("UPDATE people SET secret = ? WHERE id = ?", (new_secret(), person))


def allow_retry(db: Connection, person: int) -> None:
    db.execute("UPDATE people SET attempts = 0 WHERE id = ?", (person,))


def owner_is_alone(db: Connection) -> bool:
    return not db.execute("SELECT 1 FROM people WHERE id != ? AND secret IS NOT NULL", (OWNER,)).fetchone()


def active_workers(db: Connection) -> int:
    """Those who have been invited or have asked for work within a day."""
    query = "SELECT count(*) FROM people WHERE id != ? AND secret IS NOT NULL AND seen > ?"
    return db.execute(query, (OWNER, time.time() - ACTIVE_SECONDS)).fetchone()[0]
