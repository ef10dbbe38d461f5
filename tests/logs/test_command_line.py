"""The log options reach the reader, and a bad log leaves the model as it was."""

import polars as pl

import bnads


def test_every_option_is_passed_on(cli, save, tmp_path):
    log = save(
        "banner;day;id;tap;device;note;revenue\n"
        "a;01/02/2024;1;1;tv;x;1.234\na;01/02/2024;2;;pc;y;0\nb;01/02/2024;3;0;tv;x;0\n"
        "b;01/03/2024;4;1;pc;y;0\n"
    )
    sales = save("id,event,time\n1,sale,2024-02-02\n", "sales.csv")
    ran = cli(
        "fit", log, "-o", tmp_path / "m.bnads", "--column", "ad=banner", "--column", "click_id=id",
        "--stages", "tap,sale", "--features", "device", "--ignore", "note", "--outcomes", sales,
        "--blank", "no", "--as-of", "2024-02-15", "--dates", "dmy", "--decimal", ",",
    )  # fmt: skip
    assert ran.code == 0, ran.err
    model = bnads.load(tmp_path / "m.bnads")
    assert model.totals == {"impressions": 3, "tap": 1, "sale": 1}
    assert model.summary.left_out == {"note": "ignored"}
    assert model.history.cells.select("pending:tap", "revenue").sum().row(0) == (0, 1234)
    assert "Left out as shown after --as-of: 1." in ran.out


def test_a_bad_log_exits_2_and_replaces_nothing(cli, log, save):
    model = save(b"the old model", "m.bnads")
    ran = cli("fit", save(log.with_columns(pl.col("click").replace(1, -1))), "-o", model)
    assert ran.code == 2
    assert "log.csv, row" in ran.err
    assert model.read_bytes() == b"the old model"
