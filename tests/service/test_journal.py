"""Many writers on one file."""

import json
from concurrent.futures import ThreadPoolExecutor

from bnads.service import journal


def test_a_write_under_way_is_not_taken_for_a_cut_off_line(tmp_path, monkeypatch):
    events, ends_mid_line = journal.Journal(tmp_path, "events"), journal._ends_mid_line
    events.append_durably(b'{"first":')
    (path,) = tmp_path.iterdir()
    rest = [b"1}\n"]

    def finish_after_the_first_look(file, end):
        found = ends_mid_line(file, end)
        with path.open("ab") as other_worker:
            other_worker.write(rest.pop() if rest else b"")
        return found

    monkeypatch.setattr(journal, "_ends_mid_line", finish_after_the_first_look)
    events.append_durably(b'{"second":2}\n')
    assert list(map(json.loads, path.read_bytes().splitlines())) == [{"first": 1}, {"second": 2}]


def test_large_writes_at_once_stay_whole(tmp_path):
    lines = (json.dumps({"text": "x" * 997}).encode() + b"\n") * 100
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(journal.Journal(tmp_path, "events").append_durably, [lines] * 100))
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert len(list(map(json.loads, written.splitlines()))) == 100 * 100
