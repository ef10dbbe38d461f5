"""Where rows wait between passes: in memory for a small log, and on disk for a large one.

Rows are dealt into shards by the hash of their request, so a request and its outcomes always meet
in one shard, and no pass holds more than a shard at a time.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import polars.selectors as cs

from bnads.core.errors import OutputError
from bnads.logs.parsing.workers import Workers
from bnads.logs.tables.labels import Distinct

CELLS_IN_MEMORY = 60_000_000  # rows x columns of the largest log that is never written out
_CELLS_A_SHARD = 25_000_000
_ROWS_A_WRITE = 1_000_000
_LABELS = (cs.by_name("ad", require_all=False) | cs.starts_with("raw:")) & cs.string()


@dataclass(frozen=True)
class Shards:
    """Named sets of rows, each in `count` shards. A task that runs twice writes the same files."""

    count: int = 1
    folder: Path | None = None
    _in_memory: dict[str, list[pl.DataFrame]] = field(default_factory=dict)
    _namespace: str = field(default_factory=lambda: uuid.uuid4().hex)

    def stored(self, name: str, labels: Distinct) -> pl.Series:
        """A column of labels in the type that they wait in."""
        kind = pl.String if self.folder else pl.Categorical(pl.Categories(name, self._namespace))
        return labels.spread(labels.values.cast(kind))

    def deal(self, name: str, task: str, frames: Iterable[pl.DataFrame], by: Sequence[str]) -> None:
        """Add frames to a set, each row to the shard of its first hash in `by` that it has."""
        if self.folder is None:
            self._in_memory.setdefault(name, []).extend(frames)
            return
        for number, rows in enumerate(_gathered(frames)):
            shards = rows.with_columns(shard=pl.coalesce(by).fill_null(0) % self.count)
            parts = shards.partition_by("shard", as_dict=True, include_key=False)
            for (shard,), part in parts.items():
                self._write(part, self.folder / name / str(shard) / f"{task}-{number}.arrow")

    def put(self, name: str, shard: int, rows: pl.DataFrame) -> None:
        """Keep `rows` as a whole shard of a set."""
        if self.folder is None:
            self._in_memory[name] = [rows]
        else:
            self._write(rows, self.folder / name / str(shard) / "all.arrow")

    def get(self, name: str, shard: int) -> pl.DataFrame | None:
        """One shard of a set; None if it has no rows."""
        if self.folder is None:
            parts = self._in_memory.get(name, [])
        else:
            namespace = uuid.uuid4().hex  # Labels of other shards must not pile up in memory.
            files = sorted((self.folder / name / str(shard)).glob("*.arrow"))
            parts = [_compact(pl.read_ipc(file.read_bytes()), namespace) for file in files]
        parts = [part for part in parts if part.height]
        return pl.concat(parts, how="diagonal", rechunk=True) if parts else None

    def forget(self, name: str) -> None:
        """Free the memory of a set that no later pass reads."""
        self._in_memory.pop(name, None)

    @staticmethod
    def _write(rows: pl.DataFrame, path: Path) -> None:
        scratch = path.with_name(uuid.uuid4().hex)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            rows.write_ipc(scratch, compression="lz4")
            scratch.replace(path)
        except OSError as error:
            raise OutputError(
                f"Cannot write scratch files in {path.parents[3]}: {error}. "
                "Set TMPDIR to a folder with as much room as the log."
            ) from error


def _compact(rows: pl.DataFrame, namespace: str) -> pl.DataFrame:
    names = cs.expand_selector(rows, _LABELS)
    return rows.cast({name: pl.Categorical(pl.Categories(name, namespace)) for name in names})


def _gathered(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same rows in larger frames, so that shards are not made of tiny files."""
    waiting: list[pl.DataFrame] = []
    for frame in frames:
        waiting.append(frame)
        if sum(map(len, waiting)) >= _ROWS_A_WRITE:
            yield pl.concat(waiting, how="diagonal")
            waiting = []
    if waiting:
        yield pl.concat(waiting, how="diagonal")


@contextmanager
def make_shards(cells: int, workers: Workers) -> Iterator[Shards]:
    """Room for a log of about this many rows x columns, which all the `workers` can reach."""
    if workers.size is None and cells <= CELLS_IN_MEMORY:
        yield Shards()
        return
    with TemporaryDirectory(prefix="bnads-", ignore_cleanup_errors=True) as folder:
        workers.check_shared(Path(folder))
        yield Shards(max(cells // _CELLS_A_SHARD + 1, 2 * (workers.size or 1)), Path(folder))
