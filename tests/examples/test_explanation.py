import pytest


def test_the_explanation_is_drawn_and_holds_the_prediction(run, tmp_path):
    picture = tmp_path / "new" / "picture.png"
    chance_without_it = run("explanation", "--epochs", 40, "--steps", 30, "--out", picture)
    assert chance_without_it < 0.5
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_paper_that_does_not_exist_is_refused(run, capsys):
    with pytest.raises(SystemExit):
        run("explanation", "--paper", 10**6)
    assert "--paper must be from 0 to" in capsys.readouterr().err
