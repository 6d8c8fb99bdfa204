"""How far a project is, and how well its people agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from sqlite3 import Connection

from stair.building.clips import source_path
from stair.building.labelling.classes import class_names

STATES = {
    "open": "to label",
    "checking": "to check",
    "accepted": "accepted",
    "rejected": "rejected",
    "none": "not applicable",
}
_STATE = "replace(clips.state, 'new', 'open')"  # a new clip only lacks its place in the queue


@dataclass(frozen=True)
class Progress:
    sources: int
    unfinished: int  # sources that `cut` has not come to the end of
    copies: int
    dropped: dict[str, float]  # seconds, by reason
    states: dict[str, int]  # clips
    classes: list[tuple[str, Counter[str]]]  # each one's clips by state
    disputed: int
    checks: int
    confirming: int  # of the checks


def progress(db: Connection) -> Progress:
    states, by_label = dict.fromkeys(STATES, 0), defaultdict[int, Counter[str]](Counter)
    for state, label, count in db.execute(f"SELECT {_STATE}, label, count(*) FROM clips GROUP BY state, label"):
        states[state] += count
        by_label[label][state] += count
    sources, unfinished = db.execute("SELECT count(*), count(nullif(finished, 1)) FROM sources").fetchone()
    copies, disputed = db.execute("SELECT count(copy_of), count(nullif(disputed, 0)) FROM clips").fetchone()
    checks, confirming = db.execute("SELECT count(*), count(label) FROM votes WHERE kind = 'check'").fetchone()
    dropped = dict(map(tuple, db.execute("SELECT reason, sum(end - start) FROM dropped GROUP BY reason")))
    classes = [(name, by_label[number]) for number, name in class_names(db).items()]
    return Progress(sources, unfinished, copies, dropped, states, classes, disputed, checks, confirming)


def describe(progress: Progress) -> Iterator[str]:
    yield f"Videos: {progress.sources:,}" + f", {progress.unfinished:,} not cut to the end" * bool(progress.unfinished)
    if progress.dropped:
        yield "Dropped: " + ", ".join(f"{reason} {seconds:,.1f} s" for reason, seconds in progress.dropped.items())
    yield f"Clips: {sum(progress.states.values()):,}" + f", {progress.copies:,} near-copies" * bool(progress.copies)
    for state, count in progress.states.items():
        yield f"{count:>10,} {STATES[state]}"
    if progress.checks:
        share = progress.confirming / progress.checks
        yield f"Checks: {progress.checks:,}, of which {share:.0%} confirm the label"
        yield f"Disputed clips: {progress.disputed:,}"
    if accepted := [(name, counts["accepted"]) for name, counts in progress.classes if counts["accepted"]]:
        yield f"Accepted clips, in {len(accepted)} of {len(progress.classes)} classes:"
        yield from (f"{count:>10,} {name}" for name, count in accepted)


def people(db: Connection) -> list[dict]:
    """`judged` counts a person's labels and checks of decided clips, and `upheld` those that the outcome bore out."""
    query = """
        SELECT people.id, name, secret, admitted, attempts, score,
               ifnull(labels, 0) AS labels, ifnull(checks, 0) AS checks, ifnull(films, 0) AS films, judged, upheld
        FROM people LEFT JOIN (
            SELECT person, sum(kind = 'label') AS labels, sum(kind = 'check') AS checks, sum(kind = 'film') AS films,
                   sum(judged) AS judged, sum(judged AND said_yes = was_right) AS upheld
            FROM (
                SELECT person, kind, votes.label IS NOT NULL AS said_yes,
                       state IN ('accepted', 'rejected', 'none') AND NOT final
                           AND (kind = 'check' OR votes.label IS NOT NULL) AS judged,
                       state = 'accepted'
                           AND clips.label = ifnull(votes.label, json_extract(offered, '$[0]')) AS was_right
                FROM votes JOIN clips ON clips.id = clip
            ) GROUP BY person
        ) ON person = people.id"""
    return list(map(dict, db.execute(query)))


PIECE_COLUMNS = ("source", "start", "end", "dropped", "clip", "state", "label", "copy_of")


def pieces(db: Connection) -> Iterator[tuple[str, ...]]:
    """Every clip and dropped stretch in the order of time, as PIECE_COLUMNS. Filmed clips have no source."""
    query = f"""
        SELECT clips.source, path, clips.start, clips.end, '', clips.file, {_STATE},
               name, original.file
        FROM clips LEFT JOIN sources ON sources.id = clips.source LEFT JOIN classes ON classes.id = clips.label
                   LEFT JOIN clips AS original ON original.id = clips.copy_of
        UNION ALL
        SELECT source, path, start, end, reason, '', '', '', '' FROM dropped JOIN sources ON sources.id = source
        ORDER BY 1, 3"""
    for _, path, start, end, reason, file, state, name, original in db.execute(query):
        source = str(source_path(path)) if path else ""
        yield source, f"{start:.3f}", f"{end:.3f}", reason, file, STATES.get(state, ""), name or "", original or ""
