"""Running `stair dataset cut`, and reading what it stored."""

from stair.building.project import Project
from tests.support.commands import stair


def cut(*inputs, out, status=0):
    return stair("dataset", "cut", *inputs, "--out", out, "--gpus=none", "--workers=1", status=status)


def pieces(root, source=1):
    """(start, end, reason) in order. A clip has no reason."""
    query = "SELECT start, end, reason FROM dropped WHERE source = ?1 UNION SELECT start, end, '' FROM clips"
    with Project(root) as project:
        rows = project.rows(f"{query} WHERE source = ?1 ORDER BY 1", source)
    return [(round(start, 2), round(end, 2), reason) for start, end, reason in rows]
