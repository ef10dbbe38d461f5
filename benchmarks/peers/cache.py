"""A peer's slates, kept on disk under a hash of its input, its code and its libraries."""

import ast
import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.peers.funnel import PEERS, Task, worth
from bnads.core.arrays import Ints
from bnads.core.files import replacing
from bnads.simulation.oracle import best_assignments

_LIBRARIES = {"LightGBM": ["lightgbm"], "Logistic": ["scikit-learn"]}


def peer_slates(peer: str, task: Task, folder: Path | None) -> Ints:
    """The slates that the peer rates best, [visitor, position]."""
    path = None if folder is None else folder / f"{_key(peer, task)}.npy"
    if path and path.exists():
        return np.load(path)
    slates = best_assignments(worth(peer, task), task.sizes)[0]
    if path:
        with replacing(path) as scratch:
            np.save(scratch, slates)
    return slates


def _key(peer: str, task: Task) -> str:
    modules = [PEERS[peer], "funnel", "rows", *["ranker_hint"] * task.hinted]
    libraries = [version(name) for name in ["numpy", *_LIBRARIES.get(peer, [])]]
    told = (task.catalog.ads, task.labels, task.sizes, task.visitors.write_csv())
    digest = hashlib.sha256(repr((told, [*map(_code, modules)], libraries)).encode())
    digest.update(task.log.hash_rows().to_numpy())
    return digest.hexdigest()


@cache
def _code(module: str) -> str:
    """A module's code, less its layout, comments and docstrings."""
    tree = ast.parse(Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documented and ast.get_docstring(node):
            del node.body[0]
    return ast.dump(tree)
