import re
import shlex

import pytest

import bnads
from bnads.views import demo


def test_the_demo_tells_its_story_and_replaces_only_its_own_files(cli, tmp_path, monkeypatch):
    folder = tmp_path / "my demo"
    ran = cli("demo", "--out", folder)
    assert ran.code == 0, ran.err
    model = bnads.load(folder / "model.bnads")
    student = model.slate(demo.STUDENT, signals=demo.preapproved(model, "secured"))
    plain, flagged = (
        model.slate(demo.EXECUTIVE, signals=demo.preapproved(model, *cards))
        for cards in ([], ["platinum"])
    )
    assert student.ads[0] == "secured" and plain.ads[0] != flagged.ads[0] == "platinum"
    assert all(str(slate) in ran.out for slate in (student, plain, flagged))
    assert int(re.search(r"(\d+)% of the most", ran.out)[1]) >= 90
    assert "more than the logged policy" in (folder / "report.html").read_text(encoding="utf-8")
    assert all((folder / f"{n}.png").read_bytes()[1:4] == b"PNG" for n in ("network", "entropy"))
    *commands, _serve = ran.out.split("Try next:\n")[1].splitlines()
    assert [cli(*shlex.split(command)[1:]).code for command in commands] == [0, 0]

    monkeypatch.setattr(demo, "REQUESTS", 300)
    assert cli("demo", "--out", folder).code == 0
    assert bnads.load(folder / "model.bnads").version != model.version
    (folder / "ads.csv").write_text("my own bids", encoding="utf-8")
    ran = cli("demo", "--out", folder)
    assert ran.code == 2 and "ads.csv" in ran.err
    assert (folder / "ads.csv").read_text(encoding="utf-8") == "my own bids"


@pytest.mark.parametrize("out", [".", "log.csv"])
def test_a_users_file_is_left_alone(cli, tmp_path, out):
    (tmp_path / "log.csv").write_text("a real log", encoding="utf-8")
    ran = cli("demo", "--out", tmp_path / out)
    assert ran.code == 2 and "log.csv" in ran.err
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == ["a real log"]


def test_an_interrupted_demo_can_be_run_again(tmp_path, monkeypatch):
    def interrupt(step):
        if "reading" in step:
            raise KeyboardInterrupt

    monkeypatch.setattr(demo, "REQUESTS", 300)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            demo.run_demo(tmp_path, interrupt)
        assert (tmp_path / "log.csv").exists()
