"""Visitors: eight logged features, and the hidden traits that they partly reveal."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.errors import InputError

LABELS = {
    "credit": ("poor", "fair", "good", "excellent"),
    "device": ("phone", "desktop", "tablet"),
    "channel": ("search", "social", "email"),
    "region": ("north", "south", "east", "west"),
}
FEATURES = ("credit", "income", "age", "balance", "device", "channel", "region", "visits")
USUAL_BALANCE = 4000

# Shares of those browsing, shopping and in urgent need, by channel.
_NEEDS = np.array([[0.35, 0.42, 0.23], [0.62, 0.28, 0.10], [0.45, 0.40, 0.15]])


class People(NamedTuple):
    """Features by visitor. Labels are indexes into `LABELS`."""

    credit: Ints
    income: Floats
    age: Floats
    balance: Floats
    device: Ints
    channel: Ints
    region: Ints
    visits: Ints

    @classmethod
    def sample(cls, count: int, rng: np.random.Generator) -> "People":
        """Income peaks in midlife, credit rises with both, and the young come by phone."""
        age = np.round(18 + 62 * rng.beta(1.7, 3.0, count))
        income = 68_000 * rng.lognormal(-(((age - 50) / 36) ** 2), 0.5)
        standing = 0.8 * np.log(income / 55_000) + (age - 40) / 45 + rng.normal(0, 0.85, count)
        balance = USUAL_BALANCE * (income / 55_000) ** 0.4 * rng.lognormal(-0.15 * standing, 0.65)
        phone = rng.random(count) < np.interp(age, (18, 80), (0.8, 0.25))
        social = rng.random(count) < np.where(phone, 0.35, 0.12)
        return cls(
            credit=np.digitize(standing, (-1.0, -0.2, 0.7)),
            income=np.maximum(np.round(income, -3), 8000),
            age=age,
            balance=np.maximum(np.round(balance, -2), 100),
            device=np.where(phone, 0, rng.choice([1, 2], count, p=(0.8, 0.2))),
            channel=np.where(social, 1, rng.choice([0, 2], count, p=(0.7, 0.3))),
            region=rng.choice(4, count, p=(0.22, 0.33, 0.21, 0.24)),
            visits=np.minimum(rng.geometric(0.55, count), 6),
        )

    @classmethod
    def from_table(cls, visitors: pl.DataFrame) -> "People":
        columns: dict[str, Any] = {}
        for name in FEATURES:
            if name in LABELS:
                columns[name] = label_indexes(visitors, name, LABELS[name])
            else:
                columns[name] = numbers(visitors, name)
                if (columns[name] <= 0).any():
                    raise InputError(f"The site needs each {name} to be above 0.")
        return cls(**columns)

    def table(self) -> pl.DataFrame:
        return pl.DataFrame(
            {
                name: pl.Series(LABELS[name]).gather(cells) if name in LABELS else cells.astype(int)
                for name, cells in self._asdict().items()
            }
        )

    @property
    def traits(self) -> Floats:
        """Credit, income, age and balance, each from about -2 to 2: [visitor, 4]."""
        wealth, debt = np.log(self.income / 55_000), np.log(self.balance / USUAL_BALANCE)
        return np.column_stack([self.credit - 1.6, wealth / 0.55, (self.age - 40) / 12, debt / 0.7])

    @property
    def creditworthiness(self) -> Floats:
        """The mean of the hidden score: the credit band, less a heavy load of debt."""
        load = np.clip(self.balance / self.income - 0.1, 0, 0.4)
        return np.array([-1.4, -0.5, 0.3, 1.1])[self.credit] + 0.1 * self.traits[:, 1] - 2 * load

    @property
    def needs(self) -> Floats:
        """The chance of each hidden need, [need, visitor]. Those who come back are keener."""
        weights = _NEEDS[self.channel].T * self.visits ** np.array([[-0.3], [0.0], [0.3]])
        return weights / weights.sum(0)

    @property
    def impatience(self) -> Floats:
        """The chance that each visitor is in a hurry."""
        return np.interp(self.age, (18, 70), (0.6, 0.25))


def label_indexes(table: pl.DataFrame, name: str, labels: tuple[str, ...]) -> Ints:
    """A column of labels as indexes into `labels`."""
    cells = _column(table, name).cast(pl.String)
    indexes = cells.replace_strict(labels, range(len(labels)), default=None, return_dtype=pl.Int64)
    if indexes.has_nulls():
        stray = cells.filter(indexes.is_null())[0]
        raise InputError(f"The site has no {name} {stray!r}. It has {', '.join(labels)}.")
    return indexes.to_numpy()


def numbers(table: pl.DataFrame, name: str) -> Floats:
    """A column of finite numbers."""
    cells = _column(table, name).cast(pl.Float64, strict=False).to_numpy()
    if not np.isfinite(cells).all():
        raise InputError(f"The site needs a number in every row of {name}.")
    return cells


def _column(table: pl.DataFrame, name: str) -> pl.Series:
    if name not in table:
        raise InputError(f"The site needs the column {name}, as `requests` gives it.")
    return table[name]
