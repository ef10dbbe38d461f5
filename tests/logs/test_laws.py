"""What must hold of any log: values mean one thing, and neither strays nor names matter."""

import io
import zipfile

import numpy as np
import polars as pl
import pytest

import bnads
from bnads.core.labels import is_masked
from bnads.logs import LogOptions, read_rows

VISITOR = pl.col("request")
# Column -> what the log holds, and other ways in which a query may write its first value.
VALUES = {
    "ltv": (["80%", "60%"], ["80 %", 0.8, "0.80"]),
    "deposit": (["$1,200", "$500"], [1200, 1200.0, "1,200", "1200.00"]),
    "loan": (["$1,200", *(f"${n},000" for n in range(2, 30))], [1200, "1,200"]),
    "owner": (["True", "False"], [True, "yes", 1, "1", "TRUE"]),
    "member": (["yes", "no"], [True, "true", 1, "Y"]),
    "student": (["1", "0"], [True, "yes", 1.0]),
    "branch": (["007", "7", "070"], [" 007 "]),
}


@pytest.fixture(scope="module")
def spelt(tmp_path_factory):
    """The rows, model and model file of a log in which each first value raises the click rate."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("spelt")
    columns, odds = {}, np.full(6000, -3.5)
    for name, (logged, _) in VALUES.items():
        first = np.r_[True, rng.random(5999) < 0.5]
        columns[name] = np.where(first, logged[0], rng.choice(logged[1:], 6000))
        odds += first
    click = rng.random(6000) < 1 / (1 + np.exp(-odds))
    pl.DataFrame(columns).with_columns(ad=pl.lit("a"), click=click).write_csv(folder / "log.csv")
    model = bnads.fit(folder / "log.csv")
    model.save(folder / "model.bnads")
    return read_rows(folder / "log.csv", LogOptions()).frame, model, folder / "model.bnads"


@pytest.mark.parametrize("name", VALUES)
def test_a_value_means_the_same_in_a_query_as_in_the_log(name, spelt, cli, save):
    rows, model, path = spelt
    logged, others = VALUES[name]
    total = model.slate({name: rows[f"x:{name}"][0]}).total
    assert total > model.slate().total > model.slate({name: logged[-1]}).total
    for value in (logged[0], *others):
        frame = pl.DataFrame({name: [value]})
        totals = [
            model.slate({name: value}).total,
            cli("slate", path, "--given", f"{name}={value}", "--json").json["total"],
            *(model.slates(t)["total"].item() for t in (frame, frame.to_pandas(), save(frame))),
        ]
        assert totals == pytest.approx([total] * 5)


ADDRESS = "jane.doe@example.org"
STRAYS = [ADDRESS, "<script>", "???", "asdf", "720", "-1", "good;", "n/a/", "0", "x", "y", "1e9"]


def with_strays(log, column):
    stray = VISITOR.replace_strict(dict(enumerate(STRAYS)), default=None)
    return log.with_columns(stray.fill_null(pl.col(column).cast(pl.String)).alias(column))


def contents(path):
    """Every member of a model file, and the cells of those that are compressed tables."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            yield (data := archive.read(name))
            if name.endswith(".parquet"):
                table = pl.read_parquet(io.BytesIO(data))
                yield repr((table.schema, table.rows())).encode()


@pytest.fixture(scope="module")
def site(make_log):
    log = make_log(1500).rename({"device": "credit"})
    return log.with_columns(owner=VISITOR % 2, badge=pl.int_range(pl.len()).hash(1) % 2)


@pytest.mark.parametrize("column", ["credit", "income", "owner", "badge"])
def test_twelve_strays_change_no_columns_kind_or_labels(column, site, count):
    clean, soiled = count(site), count(with_strays(site, column))
    assert soiled.layout.features == clean.layout.features
    assert soiled.layout.signals == clean.layout.signals
    for cells in clean.rows.select(pl.col(pl.Enum)):
        found = soiled.rows[cells.name].cast(pl.String).unique()
        assert {label for label in found if not is_masked(label)} == set(cells)


def test_a_stray_address_is_in_no_model_file_and_no_notice(site, tmp_path):
    soiled = with_strays(site, "credit")
    first = bnads.fit(site.filter(VISITOR >= 500))
    for model in (bnads.fit(soiled), first.update(soiled.filter(VISITOR < 500))):
        model.save(tmp_path / "model.bnads")
        members = list(contents(tmp_path / "model.bnads"))
        assert any(b"tablet" in member for member in members)
        assert not any(ADDRESS.encode() in member for member in members)
        notice = " ".join(model.slate({"credit": "unheard of"}).notices)
        assert "tablet" in notice
        assert ADDRESS not in notice + str(model)


def test_renaming_columns_and_ads_changes_nothing_that_is_read(site, count):
    columns = {"credit": "zz", "income": "aa", "owner": "mm", "badge": "bb"}
    ads = {"gold": "a", "café": "z", "travel": "b", "student": "y", "cashback": "c"}
    clean = count(site)
    renamed = count(site.rename(columns).with_columns(pl.col("ad").replace(ads)))

    def kinds(layout, names):
        specs = {"x": layout.features, "s": layout.signals}
        return {(k, names.get(s.name, s.name), s.edges, s.flag) for k in specs for s in specs[k]}

    def slates(rows):
        cells = rows.select(sorted(rows.columns)).cast({pl.Enum: pl.String})
        return sorted(slate.drop("request").rows() for slate in cells.partition_by("request"))

    assert kinds(renamed.layout, {}) == kinds(clean.layout, columns)
    expected = clean.rows.rename(lambda n: n[:2] + columns.get(n[2:], n[2:]))
    expected = expected.with_columns(pl.col("ad").cast(pl.String).replace(ads))
    assert slates(renamed.rows) == slates(expected)
