"""Small markets with arbitrary chances, and the rules and the optimum worked out the slow way."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import polars as pl
from hypothesis import strategies as st

from bnads import Policy, PolicyError
from bnads.core.catalog import IMPRESSION, Ad, Catalog
from bnads.core.features import Feature, Vocabulary
from bnads.core.forecast import Forecaster
from bnads.core.signals import Signals
from bnads.slates import Planner

STAGES = ("click", "apply", "approve")
TIERS = ("low", "mid", "high")
EVERY_TIER = pl.DataFrame({"tier": TIERS})
_LONGEST = 12


class Tables(Forecaster):
    """A forecaster of one feature, `tier`, with no pattern across ads or placements."""

    stages = STAGES
    vocabulary = Vocabulary([Feature("tier", TIERS)], ignored=["age"])

    def __init__(self, names, seed, *, twins=False):
        self.seed, self.error = seed, None
        rng = np.random.default_rng(seed)
        shape = (len(TIERS) + 1, _LONGEST + 1, _LONGEST + 1, 1 if twins else len(names))
        click = rng.uniform(0.02, 0.4, shape) * 0.8 ** np.arange(_LONGEST + 1)[:, None]
        onward = rng.uniform(0.1, 0.9, (2, shape[0], 1, 1, shape[3]))
        reach = [np.ones(shape), click, click * onward[0], click * onward[0] * onward[1]]
        self.reach = dict(zip((IMPRESSION, *STAGES), reach, strict=True))
        self.columns = {name: 0 if twins else i for i, name in enumerate(sorted(names))}

    def chance(self, tier, ad, n, k, stage=None):
        state = TIERS.index(tier) if tier else -1
        return self.reach[stage or ad.pays_on][state, n, k, self.columns[ad.name]]

    def forecast(self, ads, placements, stage=None):
        table = [
            [[self.chance(tier, ad, *at, stage) for ad in ads] for at in placements]
            for tier in (*TIERS, None)
        ]
        return _Forecast(np.array(table), self.error)

    def caveats(self, ads, placements):
        return ()


class UnsureTables(Tables):
    """The same with a posterior, whose draws are other tables."""

    def draws(self, visitor, ads, placements, offers=None, stage=None):
        exact = self.forecast(ads, placements)(visitor)[0].diagonal()
        return np.linspace(0.5, 1.5, 101)[:, None] * exact

    def sample(self, seed):
        return Tables(list(self.columns), [self.seed, seed + 1])


class _Forecast:
    def __init__(self, table, error):
        self.table, self.error = table, error

    def __call__(self, visitors, offers=None):
        return self.table[visitors[:, 0]]

    def sampling_error(self, visitor, offers=None):
        return self.error and self.error * self(visitor)[0]


class Signalled(Tables):
    """Clicks also move with a flag, two numbers, and the numbers' standing in the slate.

    An unknown tier is an even mix of the three, and an unknown flag of its two labels.
    """

    signals = Signals(
        [
            Feature("flag", ("0", "1")),
            Feature("apr", ("10", "20", "30"), knots=(10, 20, 30)),
            Feature("fee", ("0", "100"), knots=(0, 100)),
        ],
        ignored=["note"],
    )
    standing_slopes = np.array([0, -0.9, -0.6])

    def __init__(self, names, seed, *, standing=True, **options):
        super().__init__(names, seed, **options)
        self.widths = []  # of each forecast prepared
        if not standing:
            self.standing_slopes = np.zeros(3)

    def forecast(self, ads, placements, stage=None):
        self.widths.append(len(ads))
        paid, click = (Tables.forecast(self, ads, placements, s).table for s in (stage, "click"))
        moves = np.array([(stage or ad.pays_on) != IMPRESSION for ad in ads])
        return _ShiftedForecast(paid, click, moves, self.standing_slopes)

    def draws(self, visitor, ads, placements, offers=None, stage=None):
        exact = self.forecast(ads, placements, stage)(visitor, offers)[0].diagonal()
        return np.linspace(0.5, 1.5, 101)[:, None] * exact

    def sample(self, seed):
        standing = self.standing_slopes.any()
        return Signalled(list(self.columns), [self.seed, seed + 1], standing=standing)

    def worth(self, catalog, tier, ads, signals):
        """Each ad's revenue in this slate, from raw signals and apart from bnads."""
        said = [signals.get(name, {}) for name in ads]
        shifts = np.zeros(len(ads))
        for name, low, unit, slope in zip(
            ("apr", "fee"), (10, 0), (10, 100), self.standing_slopes[1:], strict=True
        ):
            known = {k: (one[name] - low) / unit for k, one in enumerate(said) if name in one}
            for k, number in known.items():
                shifts[k] += -0.2 * number + slope * (number - sum(known.values()) / len(known))

        def earned(k, ad, tier, flag):
            click = self.chance(tier, ad, len(ads), k + 1, "click")
            odds = click / (1 - click) * np.exp(shifts[k] + flag)
            moved = 1 if ad.pays_on == IMPRESSION else odds / (1 + odds) / click
            return ad.bid * self.chance(tier, ad, len(ads), k + 1) * moved

        worths = []
        for k, (name, one) in enumerate(zip(ads, said, strict=True)):
            cases = list(
                product([tier] if tier else TIERS, [one["flag"]] if "flag" in one else [0, 1])
            )
            worths.append(sum(earned(k, catalog[name], *case) for case in cases) / len(cases))
        return worths


class _ShiftedForecast:
    def __init__(self, paid, click, moves, slopes):
        self.paid, self.click, self.moves, self.slopes = paid[:-1], click[:-1], moves, slopes

    def __call__(self, visitors, offers=None):
        shape = len(visitors), len(self.moves), 3
        unknown = np.full(shape, np.nan), np.ones(shape[:2], bool), np.zeros(shape)
        codes, offered, standing = offers or unknown
        shifts = (standing * self.slopes - 0.2 * np.nan_to_num(codes) * [0, 1, 1]).sum(axis=2)
        flagged, total = np.nan_to_num(codes[:, :, 0], nan=0.5), 0
        for state, flag in product(range(len(TIERS)), (0, 1)):
            tier = np.where(visitors[:, :1] < 0, 1 / 3, visitors[:, :1] == state)
            weight = tier * (flagged if flag else 1 - flagged) * offered
            ratio = np.exp((shifts + flag) * self.moves)[:, None]
            moved = ratio / (1 + self.click[state] * (ratio - 1))
            total = total + weight[:, None] * self.paid[state] * moved
        return np.ascontiguousarray(total)

    def sampling_error(self, visitor, offers=None):
        return None


def some_signals(names, seed, given=0.8):
    """Random signals for these ads, each with the chance `given`."""
    rng = np.random.default_rng(seed)

    def one():
        values = int(rng.integers(2)), rng.uniform(10, 30), rng.uniform(0, 100)
        pairs = zip(Signalled.signals.names, values, strict=True)
        return {name: value for name, value in pairs if rng.random() < given}

    return {name: one() for name in names}


def some_ads(count, seed):
    rng = np.random.default_rng(seed)
    scales = {IMPRESSION: 0.15, "click": 1, "apply": 2, "approve": 4}
    return [
        Ad(f"ad{i}", scales[stage] * rng.uniform(1, 10), stage, f"bank{bank}", f"kind{kind}")
        for i, (stage, bank, kind) in enumerate(
            zip(
                rng.choice(list(scales), count).tolist(),
                *rng.integers(3, size=(2, count)),
                strict=True,
            )
        )
    ]


def planner_of(policy=None, *, ads=6, seed=0, sizes=(2, 3), kind=UnsureTables, **options):
    ads = some_ads(ads, seed) if isinstance(ads, int) else ads
    return Planner(kind([ad.name for ad in ads], seed, **options), Catalog(ads), policy, sizes)


@st.composite
def planners(draw, *, rules=True):
    """A market of up to six ads under any mix of rules that do not contradict."""
    count, seed = draw(st.integers(1, 6)), draw(st.integers(0, 10**6))
    most = draw(st.integers(1, 4))
    policy = Policy(min_ads=draw(st.integers(1, most)), max_ads=most)
    name = st.sampled_from([f"ad{i}" for i in range(count)])
    tiers = st.lists(st.sampled_from(TIERS), min_size=1, max_size=2)
    choices = {
        "pins": st.dictionaries(name, st.integers(1, most), max_size=2),
        "max_per_advertiser": st.integers(1, 2),
        "max_per_category": st.integers(1, 2),
        "exclude": st.lists(name, max_size=2),
        "never_together": st.lists(st.lists(name, min_size=2, max_size=3), max_size=3),
        "eligible": st.dictionaries(name, st.fixed_dictionaries({"tier": tiers}), max_size=3),
        "min_revenue": st.floats(0.1, 1.0),
        "min_approval": st.floats(0.1, 0.5),
    }
    planner = planner_of(policy, ads=count, seed=seed)
    for rule, values in choices.items() if rules else ():
        if draw(st.booleans()):
            try:
                planner = planner_of(
                    planner.policy.replace(**{rule: draw(values)}), ads=count, seed=seed
                )
            except PolicyError:
                continue
    return planner


def worth(planner, tier, ads):
    """Each ad's revenue in this slate."""
    offers = [planner.catalog[name] for name in ads]
    chance = planner.forecaster.chance
    return [ad.bid * chance(tier, ad, len(ads), k) for k, ad in enumerate(offers, 1)]


def legal_slates(planner, tier):
    """Every legal slate: those of the policy's sizes, or else those of the longest shorter size."""
    policy, chance = planner.policy, planner.forecaster.chance
    eligible = [
        ad.name
        for ad in planner.catalog
        if ad.name not in policy.exclude
        and all(tier in rule.labels for rule in policy.eligible.get(ad.name, {}).values())
        and chance(tier, ad, 1, 1, "approve") / chance(tier, ad, 1, 1, "apply")
        >= policy.min_approval
    ]
    pins = sorted((at, ad) for ad, at in policy.pins.items() if ad in eligible)

    def of_size(n, pins):
        every = permutations(eligible, n)
        return [ads for ads in every if _obeys(planner, tier, ads, pins)]

    found = [ads for n in planner.sizes for ads in of_size(n, pins)]
    for n in range(max([planner.sizes[0], *policy.pins.values()]) - 1, 0, -1):
        moved = [(min(at, n - len(pins) + i), ad) for i, (at, ad) in enumerate(pins, 1)]
        found = found or of_size(n, moved)
    return found or [()]


def _obeys(planner, tier, ads, pins):
    policy, offers = planner.policy, [planner.catalog[name] for name in ads]
    earnings = zip(ads, worth(planner, tier, ads), strict=True)
    return (
        all(ad in ads and ads.index(ad) + 1 == at for at, ad in pins)
        and max(Counter(ad.advertiser for ad in offers).values())
        <= (policy.max_per_advertiser or 9)
        and max(Counter(ad.category for ad in offers).values()) <= (policy.max_per_category or 9)
        and all(len(set(ads) & set(apart)) <= 1 for apart in policy.never_together)
        and all(earned >= policy.min_revenue or ad in policy.pins for ad, earned in earnings)
    )


def optimum(planner, tier):
    return max(sum(worth(planner, tier, ads)) for ads in legal_slates(planner, tier))


def one_by_one(visitors, offers):
    """Each row of a table of visitors, and the signals of its offers by ad."""
    for given in visitors.to_dicts():
        own = offers.filter(request=given.pop("request")).drop("request").to_dicts()
        yield given, {signals.pop("ad"): signals for signals in own}
