"""The pictures of the product in docs/images, all from the demo's model."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page

import bnads
from benchmarks.browser import CHROMIUM, NO_CHROMIUM, chromium, serving, settle
from benchmarks.publish import ROOT
from bnads.service.settings import Settings
from bnads.views.demo import EXECUTIVE, run_demo

IMAGES = ROOT / "docs" / "images"


def main(argv: list[str] | None = None) -> None:
    """Run the demo, keep its two graphs, and photograph its report and the explorer."""
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    if CHROMIUM is None:
        raise SystemExit(NO_CHROMIUM)
    IMAGES.mkdir(exist_ok=True)
    with TemporaryDirectory() as scratch, chromium() as browser:
        folder = Path(scratch)
        run_demo(folder)
        for name in ("network.png", "entropy.png"):
            shutil.copy(folder / name, IMAGES)
        page = browser.new_page(device_scale_factor=1.5)
        _report(page, folder / "report.html")
        _explorer(page, folder / "model.bnads")
    print(f"Wrote network, entropy, report, report-ads and explorer in {IMAGES}.")


def _report(page: Page, report: Path) -> None:
    page.set_viewport_size({"width": 1120, "height": 900})
    page.goto(report.as_uri())
    _band(page, "report", "body", "#segments tbody:has(.group)")
    _band(page, "report-ads", "#ads", ".ad:nth-of-type(3)")


def _band(page: Page, name: str, top: str, bottom: str) -> None:
    """Photograph the page from the top of one element to the foot of another."""
    first, last = (page.locator(selector).first.bounding_box() for selector in (top, bottom))
    y = max(first["y"] - 24, 0)
    clip = {"x": 0, "y": y, "width": 1120, "height": last["y"] + last["height"] + 4 - y}
    page.screenshot(path=IMAGES / f"{name}.png", clip=clip, full_page=True)


def _explorer(page: Page, model: Path) -> None:
    vocabulary = bnads.load(model).networks.vocabulary
    page.set_viewport_size({"width": 1400, "height": 760})
    with serving(Settings(model=str(model), logs=str(model.parent))) as url:
        page.goto(url)
        for name, label in vocabulary.decode(vocabulary.encode(EXECUTIVE)[0][0]).items():
            page.select_option(f"[data-feature={name}]", label)
        settle(page)
        page.fill("#step", "4")  # midway, while most nodes still have some entropy
        page.locator("#step").blur()
        settle(page)
        page.screenshot(path=IMAGES / "explorer.png", full_page=True)


if __name__ == "__main__":
    main()
