import httpx2
import pytest
from playwright.sync_api import expect

import bnads
from benchmarks.browser import serving, settle
from bnads.core.text import money
from bnads.service.settings import Settings
from bnads.views.entropy import Steps

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


@pytest.fixture(scope="module")
def url(model_file, logs):
    with serving(Settings(model=str(model_file), logs=str(logs))) as address:
        yield address


@pytest.fixture
def explorer(page, url):
    page.goto(url)
    settle(page)
    yield page
    assert all(asked.startswith((url, "data:")) for asked in page.asked)


def assert_shows(page, slate):
    settle(page)
    rows = page.locator("#slate li")
    assert tuple(row.get_attribute("data-ad") for row in rows.all()) == slate.ads
    assert page.inner_text("#total") == money(slate.total)
    assert page.inner_text("#interval") == " to ".join(map(money, slate.interval))
    assert rows.locator(".revenue").all_inner_texts() == [money(r["revenue"]) for r in slate.rows]


def test_features_change_the_slate_and_the_entropy_graph(explorer, model):
    assert_shows(explorer, model.slate())
    given = {"credit": "poor", "channel": "<img src=x>"}
    for name, label in given.items():
        explorer.get_by_label(name).first.select_option(label)
    assert model.slate(given).ads != model.slate().ads
    assert_shows(explorer, model.slate(given))
    expect(explorer.locator("#entropy")).to_contain_text("is <img src=x>")
    explorer.click("#clear")
    assert_shows(explorer, model.slate())
    expect(explorer.locator("#entropy")).not_to_contain_text("is poor")


def test_reordering_and_swapping_show_what_they_cost(explorer, model):
    best = model.slate()
    first, second, *rest = best.ads
    down = explorer.get_by_label(f"Move {first} down")
    down.press("Enter")
    own = model.revenue([second, first, *rest])
    assert_shows(explorer, own)
    assert explorer.inner_text("#cost") == money(best.total - own.total)
    expect(down).to_be_focused()
    outsider = next(name for name in model.catalog.names if name not in best.ads)
    explorer.select_option("#swap-0", outsider)
    assert_shows(explorer, model.revenue([outsider, first, *rest]))
    explorer.click("#restore")
    assert_shows(explorer, best)


def test_another_bid_or_size(explorer, model):
    explorer.select_option("#max-ads", "1")
    policy = bnads.Policy(max_ads=1)
    assert_shows(explorer, model.slate(policy=policy))
    explorer.select_option("#ad", "lowrate")
    explorer.fill("#bid", "5000")
    explorer.press("#bid", "Enter")
    assert_shows(explorer, model.slate(policy=policy, bids={"lowrate": 5000}))
    assert explorer.input_value("#swap-0") == "lowrate"
    explorer.click("[data-undo]")
    assert_shows(explorer, model.slate(policy=policy))
    offer = explorer.locator("[data-try]").first
    ad = offer.get_attribute("data-ad")
    offer.click()
    expect(explorer.locator("#swap-0")).to_have_value(ad)


def test_the_stepper_goes_through_the_optimizers_decisions(explorer, model):
    steps = Steps(model, model.planner())
    explorer.press("#step", "Home")
    for step in range(steps.last + 1):
        expect(explorer.locator("#moment b")).to_contain_text(steps.words(step))
        expect(explorer.locator("#moment")).to_contain_text(steps.summary(step))
        explorer.press("#forward", "Enter")
    explorer.press("#back", "Enter")
    expect(explorer.locator("#moment")).to_have_attribute("data-step", str(steps.last - 1))


def test_the_keyboard_reaches_everything_and_names_stay_text(explorer, unreachable):
    assert unreachable() == []
    explorer.select_option("#ad", SCRIPT)
    explorer.press("#open-ad", "Enter")
    expect(explorer.locator("dialog h2")).to_contain_text(SCRIPT)
    expect(explorer.locator("dialog svg")).to_contain_text("pays $120.00")
    assert explorer.locator("body script, img").count() == 0
    explorer.keyboard.press("Escape")
    expect(explorer.locator("#open-ad")).to_be_focused()
    explorer.set_viewport_size({"width": 360, "height": 740})
    assert explorer.evaluate("document.documentElement.scrollWidth") == 360


def test_what_ifs_change_nothing_that_is_served_logged_or_counted(url, logs):
    def state():
        priced = httpx2.post(f"{url}v1/revenue", json={"ads": ["lowrate"]}).json()
        files = {path: path.read_bytes() for path in logs.iterdir()}
        return priced, httpx2.get(f"{url}metrics").text, httpx2.get(f"{url}health").text, files

    served, before = httpx2.post(f"{url}v1/slate").json(), state()
    question = {"bids": {"lowrate": 9000}, "max_ads": 1}
    for part in ("controls", "slate", "entropy", "left_out", "network"):
        assert "html" in httpx2.post(f"{url}explorer/api/{part}", json=question).json()
    wrong = httpx2.post(f"{url}explorer/api/slate", json={"given": {"credt": "good"}})
    assert "Did you mean 'credit'" in wrong.json()["error"]
    assert state() == before
    assert httpx2.post(f"{url}v1/slate").json()["table"] == served["table"]


def test_it_works_behind_a_token_and_under_rules(page, model, model_file, tmp_path):
    rules = tmp_path / "policy.toml"
    rules.write_text('[pins]\nlowrate = 2\n[eligible."*"]\nage = {min = 18}\n', encoding="utf-8")
    settings = Settings(model=str(model_file), logs=str(tmp_path), policy=str(rules))
    with serving(settings, "a-long-secret") as url:
        assert httpx2.post(f"{url}explorer/api/controls").status_code == 401
        assert "lowrate" not in httpx2.get(url).text
        page.goto(url)
        page.fill("#token", "wrong")
        page.press("#token", "Enter")
        expect(page.locator("#error")).to_contain_text("not the token")
        assert "401" in page.noise.pop()
        page.fill("#token", "a-long-secret")
        page.press("#token", "Enter")
        expect(page.locator("#slate")).to_contain_text("No ad may be shown")
        page.fill("[data-feature=age]", "19")
        page.press("[data-feature=age]", "Enter")
        assert_shows(page, model.slate({"age": 19}, policy=bnads.Policy.load(rules)))
        page.select_option("#max-ads", "1")
        expect(page.locator("#error")).to_contain_text("pinned to position 2")
        settle(page)
        assert not any("secret" in asked for asked in page.asked)
