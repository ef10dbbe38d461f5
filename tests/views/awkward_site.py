"""A site with signals and pages, some of whose names are markup or formulas."""

import polars as pl

from bnads.simulation import site

SITE = site(1, ads=10, signals=True, pages=True)
AD, RIVAL = SITE.catalog.names[:2]
FLAG, PAGE = "<b>pre</b> $a^$", "_<img src=x> $b^$"


def renamed(table):
    pages = [pl.col("page").replace("home", PAGE)] if "page" in table else []
    return table.with_columns(pages).rename({"preapproved": FLAG}, strict=False)
