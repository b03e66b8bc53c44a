import pytest
import torch

pd = pytest.importorskip("pandas")

ROWS = [(7, 104257, 4.5, 1365029107), (7, 12, 3, 1365029000), (2, 12, 5, 99)]
HEADER = "userId,movieId,rating,timestamp"


def table(separator, rows=ROWS):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def read(example, tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "ratings").write_bytes(text.encode(encoding))
        return example("ratings").read_ratings(tmp_path / "ratings").to_numpy().tolist()

    return read


@pytest.mark.parametrize(
    ("model", "low", "high"), [("pinsage", 0.9, 1), ("bpr", 0.9, 1), ("popularity", 0, 0.3)]
)
def test_only_the_learners_find_tastes(model, low, high, run, tastes, tmp_path):
    plot = ["--plot", tmp_path / "curves.png"] * (model == "popularity")
    assert low < run("recommendation", "--model", model, *plot) <= high
    assert (tmp_path / "curves.png").exists() == bool(plot)


def test_the_seed_fixes_the_score(run, tastes):
    flags = "--ratings", tastes.rename(tastes.with_name("mine")), "--epochs", 2, "--seed"
    first, again, other = (run("recommendation", *flags, seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_file_that_cannot_serve_ends_in_a_message(run, tmp_path):
    with pytest.raises(SystemExit, match="No such file"):
        run("recommendation", "--ratings", tmp_path / "few")
    (tmp_path / "few").write_text(table("\t"))
    with pytest.raises(SystemExit, match="no user has rated three items"):
        run("recommendation", "--ratings", tmp_path / "few")


def test_each_user_is_split_by_time(example):
    rows = [(5, 30, 4), (5, 10, 1), (6, 10, 2), (5, 40, 5), (5, 20, 3), (6, 20, 9), (5, 10, 8)]
    ratings = pd.DataFrame(rows, columns=["user", "item", "timestamp"])
    parts = [part.T.tolist() for part in example("recommendation").split_by_time(ratings)]
    assert parts == [[[0, 0], [1, 0], [0, 1], [1, 1]], [[0, 2]], [[0, 3]]]


def test_hits_skip_known_items_and_lose_ties(example):
    hits, nothing = example("recommendation").hits, (torch.empty(2, 0), torch.empty(20, 0))
    eleventh, known = torch.tensor([[0, 1], [10, 10]]), torch.tensor([[1], [3]])
    assert hits((*nothing, -torch.arange(20.0)), eleventh, known) == 0.5
    assert hits((*nothing, torch.zeros(20)), eleventh, known) == 0


@pytest.mark.parametrize(
    "text",
    [
        table("::").replace("104257", "0104257"),
        table("::").rstrip().replace("4.5", "4.5E+00"),
        table("\t").replace("\n", "\r"),
        table("\t").replace("\n", "\t\n"),
        f"\ufeff{HEADER}\n{table(',')}".replace("\n", "\r\n"),
        f"\n,,,\n{HEADER}\n{table(', ')},,,\n".replace("\n", "\n\n"),
        f"{HEADER}\n{table(',')}".replace(",", ";").replace("4.5", "4,5"),
        f"sep=,\n{HEADER}\n{table(',')}".replace("4.5", ""),
        table("::", [(user, item, "", time) for user, item, _, time in ROWS]),
        "user,item,time\n" + table(",", [(user, item, time) for user, item, _, time in ROWS]),
        '"Timestamp","Rating","Item ID","user_id",note\n'
        + table(",", [(*row[::-1], '"so, so"') for row in ROWS]),
    ],
)
def test_forms_that_give_the_same_ratings(text, read):
    assert read(text) == [[user, item, time] for user, item, _, time in ROWS]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"\n{table('::')}\n1::x::3::4\n", "line 6: the item must be a whole number, not 'x'"),
        (f"{HEADER}\n1,2,3,4\n1,2,3\n", "line 3: the timestamp is missing"),
        (f"\n{HEADER}\n\n1,2,3,4,5\n", "Expected 4 fields in line 4"),
        (f'\n{HEADER}\n\n1,"2,3,4\n1,2,3,4\n', "line 4: a quote is never closed"),
        (f"sep=,\n{HEADER}\n1,,3,4\n", "line 3: the item is missing"),
        ("1,2,3\n", "line 1: .* neither a rating nor a header"),
        (f"{HEADER}\n1,2,3,1.36503E+09\n", "line 2: the timestamp must be a whole number"),
        (f"My films\n{HEADER}\n{table(',')}", "line 1: 'My films' .* title"),
        (f"My films,,,\n{HEADER}\n{table(',')}", "line 1: 'My films' .* title"),
        (f"who,what,rating,when\n{table(',')}", "line 1: .* neither a rating nor a header"),
        ("1.000;2;3;4", "line 1: the user must be a whole number, not '1.000'"),
        (HEADER, "a header, but no ratings"),
        ("\n", "no ratings"),
    ],
)
def test_a_bad_row_is_named(text, message, read, example):
    with pytest.raises(example("ratings").RatingsError, match=message):
        read(text)


def test_another_encoding_is_named(read, example):
    with pytest.raises(example("ratings").RatingsError, match="UTF-8"):
        read(table("\t"), "utf-16")
