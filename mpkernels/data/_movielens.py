"""The MovieLens ratings (Harper and Konstan 2015)."""

from pathlib import Path

import numpy as np

from mpkernels._arguments import as_real, check_choice
from mpkernels._conversion.heterograph import heterograph
from mpkernels._errors import DGLError
from mpkernels._files.atomic import Filename
from mpkernels.data._archives import extract_archive
from mpkernels.data._arrays import floats, integers, read_pickle
from mpkernels.data._base import Transform
from mpkernels.data._builtin import Alias
from mpkernels.data._dataset import SingleGraphDataset
from mpkernels.data._files import dgl_url, within
from mpkernels.data._splits import cut, masks_of
from mpkernels.data._text import cells_of, each_line, open_text, read_numbers

_MASKS = ("train_mask", "valid_mask", "test_mask")


class MovieLensDataset(SingleGraphDataset):
    """Users and movies, with the edges `user-movie` and `movie-user` for each rating.

    Nodes have `feat`, and edges have `rate`, `train_mask`, `valid_mask` and `test_mask`.

    Args:
        name: "ml-100k", "ml-1m" or "ml-10m".
        valid_ratio: The fraction of the ratings for validation.
        test_ratio: The fraction for testing. "ml-100k" has its own test set, and ignores this.
        random_state: A seed, which gives the split that it gives in DGL.
    """

    graph = Alias("_graph")

    def __init__(
        self,
        name: str,
        valid_ratio: float,
        test_ratio: float | None = None,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
        random_state: int = 0,
    ) -> None:
        check_choice("name", name, ("ml-100k", "ml-1m", "ml-10m"))
        held_out = [as_real(valid_ratio, "valid_ratio")]
        held_out += [] if name == "ml-100k" else [as_real(test_ratio, "test_ratio")]
        if not (min(held_out) > 0 and sum(held_out) < 1):
            raise DGLError(f"the ratios must be above 0 and add up to below 1, but got {held_out}")
        self.valid_ratio, self.test_ratio, self.random_state = valid_ratio, test_ratio, random_state
        super().__init__(name, dgl_url(f"{name}.zip"), raw_dir, force_reload, verbose, transform)

    def _folder_name(self) -> str:
        return self.name

    def download(self) -> None:
        extract_archive(self._fetch(self.url), self.raw_dir)  # It holds the folder.

    def _read(self, path: Path) -> None:
        ratings, parts = self._read_ratings(path)
        users, user_feat = self._read_users(path, ratings[:, 0])
        file, separator = ("u.item", "|") if self.name == "ml-100k" else ("movies.dat", "::")
        with each_line(path / file, errors="replace") as lines:  # The titles are in Latin-1.
            movies = np.array([int(line.partition(separator)[0]) for line in lines])
        movies = movies[np.isin(movies, ratings[:, 1])]
        src, dst = (integers(_find(ids, ratings[:, i])) for i, ids in enumerate((users, movies)))
        edges = {("user", "user-movie", "movie"): (src, dst)}
        self._graph = g = heterograph(edges | {("movie", "movie-user", "user"): (dst, src)})
        movie_feat = read_pickle(path / "movie_feat.pkl").float()
        g.ndata["feat"] = {"user": floats(user_feat), "movie": movie_feat}
        for etype in g.etypes:
            masks = masks_of(parts, len(ratings), _MASKS)
            g.edges[etype].data.update(masks, rate=floats(ratings[:, 2]))

    def _read_ratings(self, path: Path) -> tuple[np.ndarray, list[np.ndarray]]:
        """Rows of a user, a movie and a rating, and the rows of each split."""
        ratings = _ratings(path / ("u1.base" if self.name == "ml-100k" else "ratings.dat"))
        order = np.random.RandomState(self.random_state).permutation(len(ratings))
        test_ratio = 0 if self.name == "ml-100k" else self.test_ratio or 0
        fractions = np.array([1 - self.valid_ratio - test_ratio, self.valid_ratio, test_ratio])
        train, valid, test = cut(order, fractions)
        if self.name != "ml-100k":
            return ratings, [train, valid, test]
        # As in DGL, the edges are in the order of the splits, and rounding may leave a rating out.
        ratings = np.concatenate([ratings[train], ratings[valid], _ratings(path / "u1.test")])
        return ratings, np.split(np.arange(len(ratings)), [len(train), len(train) + len(valid)])

    def _read_users(self, path: Path, raters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids of those who rated, and their age, sex and occupation."""
        if self.name == "ml-10m":
            return (ids := np.unique(raters)), np.zeros((len(ids), 1))
        is_small, rows = self.name == "ml-100k", []
        with each_line(path / ("u.user" if is_small else "users.dat")) as lines:
            for line in lines:
                user, age, sex, job, _ = cells_of(line, 5, "|" if is_small else "::")
                age, sex = (age, sex) if is_small else (sex, age)
                rows.append((int(user), int(age) / 50, sex == "F", job if is_small else int(job)))
        ids, ages, sexes, jobs = map(np.array, zip(*rows, strict=True))
        kept = np.isin(ids, raters)
        one_hot = jobs[:, None] == np.unique(jobs[kept])
        return ids[kept], np.column_stack([ages, sexes, one_hot])[kept]


def _ratings(path: Path) -> np.ndarray:
    with within(path):
        return read_numbers((line.replace("::", "\t") for line in open_text(path)), whole=False)


def _find(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if len(stray := np.setdiff1d(wanted, ids)):
        raise ValueError(f"a rating names {stray[0]:.0f}, which the users or the movies lack")
    order = ids.argsort()
    return order[ids.searchsorted(wanted, sorter=order)]
