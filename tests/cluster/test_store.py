import hashlib

import pytest

import dlasplit
from dlasplit_workers.machine import store


def send(files, content):
    digest = hashlib.sha256(content).hexdigest()
    files.write(digest, 0, content[:1])
    files.write(digest, 1, content[1:])
    files.seal(digest)
    return digest


def test_a_file_is_sent_once_unless_it_was_damaged_or_crowded_out(monkeypatch):
    monkeypatch.setattr(store, "BUDGET_BYTES", 25)
    first, later = store.Store(), store.Store()
    old, sound, damaged = (send(first, letter * 10) for letter in (b"a", b"b", b"c"))
    (first.scratch / damaged).write_bytes(b"rot")
    assert [later.take(digest) for digest in (old, sound, damaged)] == [False, True, False]
    assert (first.scratch / old).read_bytes() == b"a" * 10


def test_a_file_that_does_not_match_its_hash_is_not_kept():
    files = store.Store()
    files.write("0" * 64, 0, b"other")
    with pytest.raises(dlasplit.RunError, match="damaged"):
        files.seal("0" * 64)
