"""Small markets with arbitrary chances, and the rules and the optimum worked out the slow way."""

from collections import Counter
from itertools import permutations

import numpy as np
import polars as pl
from hypothesis import strategies as st

from bnads import Policy, PolicyError
from bnads.core.catalog import IMPRESSION, Ad, Catalog
from bnads.core.features import Feature, Vocabulary
from bnads.core.forecast import Forecaster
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
