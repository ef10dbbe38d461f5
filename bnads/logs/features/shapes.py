"""What a column's profile says that it holds. A few stray values change none of the answers."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from bnads.core.labels import RARE_REQUESTS, is_rare
from bnads.core.limits import MAX_LABELS
from bnads.core.values import FLAGS, MISSING, TRUTH
from bnads.logs.features.profile import MOST_LABELS, PLACEMENT_BASE, Profile
from bnads.logs.tables.numbers import to_numbers

FEW_NUMBERS = 12  # So few are labels, such as tiers or months.
_FEW_WORDS = 5
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|guid|key|hash))$|[a-z]I[dD]$")
_CODE_NAME = re.compile(r"(?i)zip|postal|postcode|(^|[\W_])(code|dma|fips)$")
_RANKER_NAME = re.compile(
    r"(?i)rank|score|ctr|cpm|predict|relevan|priorit|pixel|offset|scroll|fold"
    r"|(^|[\W_])(pos|position|slot|row|order|index|idx|px|x|y|top)($|[\W_])"
)
_VISIBLE_NAME = re.compile(
    r"(?i)price|cost|fee|rating|review|star|discount|bonus|reward|saving|amount|limit|location"
    r"|(^|[\W_])(apr|apy|rate)($|[\W_])"
)
_BEHAVIOUR_NAME = re.compile(
    r"(?i)^(?!.*(prev|prior|before|last|past|recent|avg|mean|hist))"
    r".*(dwell|hover|engage|watch|scroll|view(ed|ab)|in.?view|visible|seen|time.?(on|spent))"
)


@dataclass(frozen=True)
class Shape:
    """A column, in a log of so many `requests`, of which `shared` have more than one row."""

    name: str
    profile: Profile
    requests: int
    shared: int

    @property
    def rows(self) -> int:
        return self.profile.tallies["rows"]

    @cached_property
    def labels(self) -> pl.DataFrame | None:
        """The profile's labels. The `rare` are dropped as strays if together they are few."""
        if (labels := self.profile.labels) is None:
            return None
        requests = labels["impressions"].to_numpy() * self.requests / self.rows
        labels = labels.with_columns(rare=is_rare(requests, requests.sum()))
        strays = self._few(int(labels.filter("rare")["rows"].sum()))
        return labels.filter(rare=False) if strays else labels

    def _few(self, rows: float) -> bool:
        """Whether so many rows may all be strays."""
        handful = min(RARE_REQUESTS * self.rows / self.requests, 0.1 * self.rows)
        return rows <= max(handful, 0.002 * self.rows)

    @cached_property
    def numbers(self) -> int:
        """How many different numbers it holds."""
        if self.labels is None:
            return self.profile.numbers.height
        return to_numbers(self.labels["key"]).round_sig_figs(4).drop_nans().drop_nulls().n_unique()

    @cached_property
    def flag(self) -> tuple[str, ...]:
        """If it holds only noes and yeses, the commonest way that it writes the two."""
        if self.labels is None:
            return ()
        rows = dict(self.labels.filter(~pl.col("key").is_in(MISSING)).select("key", "rows").rows())
        if not rows or rows.keys() - TRUTH.keys():
            return ()
        return max(FLAGS, key=lambda pair: sum(rows.get(word, 0) for word in pair))

    @property
    def _is_code(self) -> bool:
        return bool(_ID_NAME.search(self.name) or _CODE_NAME.search(self.name))

    @property
    def names_behaviour(self) -> bool:
        """Whether it is named like something that the visitor did with this impression."""
        return bool(_BEHAVIOUR_NAME.search(self.name))

    @property
    def is_rounded_id(self) -> bool:
        return self._is_code and self.profile.tallies["rounded"] > 0

    @property
    def is_measure(self) -> bool:
        """Whether, in count rows, it holds amounts. Padded or not, those seldom repeat."""
        tallies = self.profile.tallies
        varied = self.numbers > (tallies["numbers"] - tallies["nothing"]) / 2 > tallies["words"]
        fractional = tallies["fractions"] > tallies["words"]
        return self.is_number or fractional or (varied and not self._is_code)

    @cached_property
    def is_number(self) -> bool:
        """Whether it is a quantity, perhaps with a word such as `unknown` here and there."""
        tallies = self.profile.tallies
        if self._is_code or not self.numbers:
            return False
        # Codes such as 02134 have one width, so the padded are the smallest. A slip is anywhere.
        if tallies["padded"] and (self._one_width() or not self._few(tallies["padded"])):
            return False
        words = tallies["words"]
        if words <= 0.02 * tallies["numbers"] or (self._few(words) and words < tallies["numbers"]):
            return True
        if self.labels is None or self.numbers <= FEW_NUMBERS:
            return False
        rows = self.labels.filter(to_numbers(self.labels["key"]).is_nan())["rows"]
        return self._few(int(rows.sort(descending=True)[_FEW_WORDS:].sum()))

    def _one_width(self) -> bool:
        if self.profile.labels is None:
            return False
        digits = self.profile.labels["key"].str.extract(r"^\d+$", 0).drop_nulls()
        return digits.str.len_bytes().n_unique() == 1

    @cached_property
    def varies(self) -> bool:
        """Whether it differs between the rows of a request, other than by slips."""
        varied = self.profile.tallies["varied"]
        if self.labels is not None:
            rows = self.labels["rows"].to_numpy()
            # A rare flag varies in few requests, but in most of those that have it.
            if varied >= max(3, self.requests * (1 - rows.max() / self.rows)):
                return True
            varied -= self.rows - int(rows.sum())
        return varied > max(0.01 * self.shared, min(2, 0.1 * self.shared))

    @property
    def is_id(self) -> bool:
        """Whether most requests have a value of their own; or most rows, if it varies in them."""
        count = MOST_LABELS if self.labels is None else self.labels.height
        if _ID_NAME.search(self.name) and count > MAX_LABELS:
            return True
        sizes = [self.rows] if self.varies else [self.requests, self.rows]
        unique = self.labels is None or (count > 20 and count > sizes[0] / 2)
        if not self.is_number:
            by_ad = self.profile.by_ad
            return unique or (by_ad is not None and count > max(20, by_ad.height / 2))
        if not unique or not self._few(self.profile.tallies["fractions"]):
            return False
        low, high = self.profile.numbers["number"].gather([0, -1])
        serial = any(high - low < 1.1 * n and count >= min(0.95 * n, MOST_LABELS) for n in sizes)
        return serial or low >= 1e7

    @property
    def follows_placement(self) -> bool:
        """Whether the placement tells its value, as it tells `is_top`."""
        if (pairs := self.profile.by_placement) is None:
            return False
        return self._misses(pairs, pl.col("placement")) <= 0.05 * self._misses(pairs, pl.lit(0))

    @property
    def follows_position(self) -> bool:
        """The same beyond chance, and not by the slate's size alone, as it may tell a device."""
        if (pairs := self.profile.by_placement) is None or not self.follows_placement:
            return False
        by_size = self._misses(pairs, pl.col("placement") // PLACEMENT_BASE)
        by_placement = self._misses(pairs, pl.col("placement"))
        return by_size >= max(20 * by_placement, RARE_REQUESTS, 2 * pairs["placement"].n_unique())

    def _misses(self, pairs: pl.DataFrame, known: pl.Expr) -> int:
        """The rows whose label is not the commonest among those alike in what is `known`."""
        counts = pairs.with_columns(known=known).group_by("known", "label").agg(pl.sum("rows"))
        return self.rows - int(counts.group_by("known").agg(pl.max("rows"))["rows"].sum())

    @property
    def orders_slates(self) -> bool:
        """Whether slates are sorted by it and it is the ranker's own, unlike a price.

        Only the name can prove which. Failing that, scores fall down a page and prices rise.
        """
        rises, falls = (self.profile.tallies[step] for step in ("rises", "falls"))
        if rises + falls < 20 or min(rises, falls) > 0.1 * (rises + falls):
            return False
        if _VISIBLE_NAME.search(self.name):
            return False
        return bool(_RANKER_NAME.search(self.name)) or (
            falls > rises and self.numbers > FEW_NUMBERS
        )
