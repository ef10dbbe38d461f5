"""Pages: each has its own ads, sizes and rules."""

import pickle

import polars as pl
import pytest
from pytest import approx

from bnads import Policy, PolicyError
from bnads.core.catalog import Ad, Catalog
from bnads.core.pages import Page, Pages
from bnads.slates import OPTIMIZERS, Planner
from tests.slates.markets import TIERS, UnsureTables

every_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS)
CATEGORIES = {
    "miles": "travel", "hotel": "travel", "cruise": "travel", "zero": "transfer",
    "low": "transfer", "fresh": "transfer", "odd": "other",
}  # fmt: skip
CATALOG = Catalog(Ad(name, 2.0, "click", None, kind) for name, kind in CATEGORIES.items())
PAGES = Pages(
    "surface",
    (
        Page("debt", (2,), ("zero", "low"), ("transfer",)),
        Page("home", (1,), ("miles", "gone"), ("travel",)),
        Page("trips", (2, 3), ("miles", "hotel", "cruise"), ("travel",)),
    ),
)
# `fresh` is new and of a page's category. `odd` is new and of none, so any page may try it.
ADS = {
    "debt": {"zero", "low", "fresh", "odd"},
    "home": {"miles", "odd"},
    "trips": {"miles", "hotel", "cruise", "odd"},
}


def paged(policy=None, pages=PAGES, sizes=(1, 2, 3)):
    return Planner(UnsureTables(CATALOG.names, 0), CATALOG, policy, sizes, pages)


@every_optimizer
@pytest.mark.parametrize("page", PAGES.pages, ids=lambda page: page.name)
def test_a_page_is_a_site_of_its_own_ads_and_sizes(optimizer, page):
    alone = paged(None, None, page.sizes)
    for tier in TIERS:
        expected = alone.slate({"tier": tier}, optimizer=optimizer, candidates=ADS[page.name])
        for named in ({"surface": page.name}, {"page": page.name}, {"Page": page.name.upper()}):
            slate = paged().slate({"tier": tier, **named}, optimizer=optimizer)
            assert (slate, slate.notices) == (expected, ())


@pytest.mark.parametrize("given", [{}, {"page": None}, {"page": "blog"}])
def test_with_no_known_page_every_ad_is_allowed_and_the_answer_says_so(given):
    slate = paged().slate(given)
    assert slate == paged(None, None).slate()
    assert slate.notices == (
        "No known surface is given, so every ad and size is allowed. "
        "The pages are debt, home, trips.",
    )


def test_explain_says_that_an_ad_is_out_because_of_the_page():
    left_out = paged().explain({"page": "debt"}).left_out
    off = {out.ad for out in left_out if out.reason == "not shown on this page"}
    assert off == set(CATALOG.names) - ADS["debt"]
    assert {out.entry_bid for out in left_out if out.ad in off} == {None}


def test_a_candidate_that_the_page_does_not_show_is_named_until_the_policy_lets_it_in():
    ads, visitors = ["miles", "zero"], pl.DataFrame({"request": [1], "page": ["home"]})
    offers = pl.DataFrame({"request": [1, 1], "ad": ads})
    slate = paged().slate({"page": "home"}, candidates=ads)
    assert slate.ads == ("miles",)
    assert "does not show are left out: zero." in slate.notices[0]
    assert paged().slates(visitors, candidates=offers).notices == slate.notices
    open_to_all = paged(Policy(pages={"home": {"ads": ["*"]}}))
    assert open_to_all.slate({"page": "home"}, candidates=["zero"]).ads == ("zero",)


def test_a_pages_settings_replace_the_policys_there_and_nowhere_else(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(
        'max_ads = 1\nexclude = ["odd"]\n'
        "[pages.Debt]\nmin_ads = 3\npins = { hotel = 1 }\nexclude = ['zero', 'odd']\n"
        '[pages.home]\nads = ["zero"]\n',
        encoding="utf-8",
    )
    debt = {"min_ads": 3, "pins": {"hotel": 1}, "exclude": {"odd", "zero"}}
    policy = Policy(max_ads=1, exclude=["odd"], pages={"Debt": debt, "home": {"ads": ["zero"]}})
    assert Policy.load(path) == policy == pickle.loads(pickle.dumps(policy))
    assert policy.version != policy.replace(pages=None).version
    debt, home, trips = (paged(policy).slate({"page": page}).ads for page in ADS)
    assert (debt[0], set(debt[1:])) == ("hotel", {"low", "fresh"})
    assert home == ("zero",)
    assert trips in [(ad,) for ad in ADS["trips"] - {"odd"}]
    assert len(paged(policy.resized(None, 2)).slate({"page": "debt"}).ads) == 2


@every_optimizer
@pytest.mark.parametrize("offers", [False, True])
def test_a_table_sends_each_visitor_to_its_page(optimizer, offers):
    planner = paged(Policy(pages={"home": {"min_ads": 2}}))
    pages = ["trips", "debt", None, "home", "Debt", "blog"]
    visitors = pl.DataFrame({"request": range(6), "page": pages, "tier": TIERS * 2})
    every = visitors.select("request").join(pl.DataFrame({"ad": CATALOG.names}), how="cross")
    slates = planner.slates(visitors, optimizer=optimizer, candidates=every if offers else None)
    for given, (*ads, total) in zip(
        visitors.drop("request").to_dicts(), slates.to_frame().iter_rows(), strict=True
    ):
        alone = planner.slate(given, optimizer=optimizer)
        assert (tuple(filter(None, ads)), total) == (alone.ads, approx(alone.total))
    assert slates.notices[0].startswith("For 2 of 6 visitors: No known surface")


def test_only_the_page_that_explores_does_so_and_among_its_own_ads():
    planner = paged(Policy(pages={"debt": {"random_share": 1}}))
    frame = planner.slates(pl.DataFrame({"page": ["debt", "trips"] * 100}), seed=0).to_frame()
    debt, trips = frame[::2], frame[1::2]
    assert (set(debt["ad_1"]), set(debt["propensity_1"])) == (ADS["debt"], {0.25})
    assert (trips.n_unique(), set(trips["propensity_1"])) == (1, {1})


@pytest.mark.parametrize(
    ("settings", "pages", "cause"),
    [
        ({"dept": {"max_ads": 1}}, PAGES, "Did you mean 'debt'"),
        ({"debt": {"max_ad": 1}}, PAGES, "page 'debt'.*Did you mean 'max_ads'"),
        ({"debt": {"ads": ["zerro"]}}, PAGES, "page 'debt'.*Did you mean 'zero'"),
        ({"debt": {"pins": {"low": 3}}}, PAGES, "page 'debt'.*at most 2 ads"),
        ({"debt": {"min_ads": 3, "max_ads": 2}}, PAGES, "page 'debt'.*more than max_ads"),
        ({"debt": {"max_ads": 1}}, None, "the model has no pages"),
    ],
)
def test_bad_settings_name_their_page(settings, pages, cause):
    with pytest.raises(PolicyError, match=cause):
        paged(Policy(pages=settings), pages)
