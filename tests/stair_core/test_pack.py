import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stair_core import pack as pack_module
from stair_core.pack import Pack, PackError, write_pack

RECORDS, META = [b"first", b"", b"\0" * 40, b"last"], {"size": [4, 6], "name": "料理"}


def by_the_manual(body, index, meta, version=1, count=None):
    """The layout in docs/data.md, written without the module."""
    table = b"".join(struct.pack("<QII", *entry) for entry in index) + meta
    footer = struct.pack("<III", len(index) if count is None else count, len(meta), zlib.crc32(table))
    return b"STAIRPAK" + struct.pack("<I", version) + body + table + footer + b"STAIRPAK"


def read(path):
    with Pack(path) as pack:
        return list(pack), pack.meta


@given(st.lists(st.binary(max_size=200)), st.dictionaries(st.text(), st.integers() | st.text()))
def test_round_trip(tmp_path, records, meta):
    write_pack(tmp_path / "a.pack", iter(records), meta)
    assert read(tmp_path / "a.pack") == (records, meta)
    with Pack(tmp_path / "a.pack") as pack:
        assert len(pack) == len(records)
        for index in (-1, len(records)):
            with pytest.raises(IndexError):
                pack[index]


def test_layout(tmp_path):
    write_pack(tmp_path / "a.pack", [b"ab", b"cde"], {"k": 1})
    index = [(12, 2, zlib.crc32(b"ab")), (14, 3, zlib.crc32(b"cde"))]
    assert (tmp_path / "a.pack").read_bytes() == by_the_manual(b"abcde", index, b'{"k": 1}')


def test_every_cut_and_every_changed_byte_is_refused(tmp_path):
    path = tmp_path / "a.pack"
    write_pack(path, RECORDS, META)
    data = path.read_bytes()
    cuts = [data[:end] for end in range(len(data))]
    changes = [data[:i] + bytes([data[i] ^ bit]) + data[i + 1 :] for i in range(len(data)) for bit in (1, 128)]
    for damaged in (*cuts, *changes, data + b"\0"):
        path.write_bytes(damaged)
        with pytest.raises(PackError, match=r"a\.pack"):
            read(path)


U32 = st.integers(0, 40) | st.integers(0, 2**32 - 1)


@settings(max_examples=300)
@given(
    st.binary(max_size=30),
    st.lists(st.tuples(U32 | st.integers(0, 2**64 - 1), U32, st.just(0) | U32), max_size=3),
    st.sampled_from([b"{}", b"[]", b"[" * 50_000, b"9" * 50_000, b"\xff"]) | st.binary(),
    st.none() | U32,
)
def test_forged_index_with_a_right_checksum(tmp_path, body, index, meta, count):
    (tmp_path / "a.pack").write_bytes(by_the_manual(body, index, meta, count=count))
    try:
        records, read_meta = read(tmp_path / "a.pack")
    except PackError:
        return
    assert [zlib.crc32(record) for record in records] == [checksum for *_, checksum in index]
    assert isinstance(read_meta, dict)


def test_newer_format(tmp_path):
    (tmp_path / "a.pack").write_bytes(by_the_manual(b"", [], b"{}", version=2))
    with pytest.raises(PackError, match=r"format 2.*Upgrade"):
        read(tmp_path / "a.pack")


def test_failed_write_keeps_the_old_pack(tmp_path, monkeypatch):
    write_pack(tmp_path / "a.pack", RECORDS, META)
    monkeypatch.setattr(pack_module, "MAX_RECORDS", 4)
    with pytest.raises(PackError, match="limit"):
        write_pack(tmp_path / "a.pack", [b"x"] * 5, {})
    assert [path.name for path in tmp_path.iterdir()] == ["a.pack"]
    assert read(tmp_path / "a.pack") == (RECORDS, META)
