"""Models with awkward names and sizes, and a real browser."""

import os

import polars as pl
import pytest

import bnads
from benchmarks.browser import CHROMIUM, NO_CHROMIUM, chromium
from bnads.simulation import cards, marketplace
from tests.views.awkward_site import SITE, renamed

AWKWARD = {
    "gold": "<script>alert(1)</script>",
    "travel": "東京トラベルカード",
    "student": "$x$ and $y^$",
    "platinum": "Larkmoor Platinum Rewards World Elite Mastercard (the autumn relaunch)",
    "hotel": "Карта «Отель»",
    "dining": "W" * 40,
    "secured": "a \"b\" & 'c'",
}


def awkward(table):
    table = table.with_columns(pl.col("ad").cast(pl.String).replace(AWKWARD))
    if "credit" not in table.columns:
        return table
    labels = pl.col("channel").cast(pl.String).replace({"email": "<img src=x>", "social": "f" * 32})
    return table.with_columns(labels).rename({"device": "端末 <b>$d$</b>"})


@pytest.fixture(scope="session")
def model():
    """The credit cards, under names that are markup, formulas, long or not Latin."""
    return bnads.fit(awkward(cards().log(4000)), awkward(cards().ads))


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("views") / "model.bnads"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def later():
    """A log that `model` has not seen, with enough random slates to judge it by."""
    return awkward(cards().log(6000, seed=1, explore=0.5))


@pytest.fixture(scope="session")
def featureless():
    """Six ads, and no features."""
    market = marketplace(ads=6, features=2)
    log = market.log(500).select("request", "ad", "position", "click", "apply", "approve")
    return bnads.fit(log, market.ads)


@pytest.fixture(scope="session")
def wide():
    """Sixty ads with long names, and 25 features."""
    market = marketplace("dense", ads=60, features=25, max_ads=3)
    renamed = pl.col("ad").cast(pl.String) + " of a catalog with long names"
    return bnads.fit(market.log(1500).with_columns(renamed), market.ads.with_columns(renamed))


@pytest.fixture(scope="session")
def signalled():
    """Signals and pages, and few enough features for full tables."""
    return bnads.fit(renamed(SITE.log(6000).drop("age", "income", "balance", "visits")), SITE.ads)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(NO_CHROMIUM)
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A page that fails its test if it logs, throws or alerts. `page.asked` lists its requests."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.noise, page.asked = [], []
    page.on("console", lambda message: page.noise.append(message.text))
    page.on("pageerror", lambda error: page.noise.append(str(error)))
    page.on("dialog", lambda dialog: (page.noise.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: page.asked.append(request.url))
    yield page
    page.close()
    assert page.noise == []


@pytest.fixture
def unreachable(page):
    """Press Tab all the way round the page, and list the visible controls that it missed."""

    def tab_round():
        count = page.evaluate("""() => {
            const all = document.querySelectorAll("a, button, input, select, summary");
            window.missed = new Set([...all].filter((control) => control.checkVisibility()));
            document.addEventListener("focusin", (event) => missed.delete(event.target));
            return missed.size;
        }""")
        assert count > 10
        for _ in range(count + 5):
            page.keyboard.press("Tab")
        return page.evaluate("[...missed].map((control) => control.outerHTML)")

    return tab_round
