"""Guess the film that each user rates next: PinSAGE, matrix factorisation or plain popularity."""

from pathlib import Path

import pandas as pd
import torch
from common import Curves, flags, plot
from ratings import RatingsError, read_ratings
from recommenders import BPR, PinSAGE, Vectors, popularity
from torch import Tensor

import mpkernels
from mpkernels import DGLGraph
from mpkernels.data import fetch

DATASETS = {
    "movietweetings": "https://raw.githubusercontent.com/sidooms/MovieTweetings/master"
    "/snapshots/100K/ratings.dat"
}
LEARNERS = {"pinsage": PinSAGE, "bpr": BPR}
TOP = 10
SCORES_AT_ONCE = 2**21


def split_by_time(ratings: pd.DataFrame) -> list[Tensor]:
    """Training, validation and test ratings, each `[2, count]`: user and item, numbered from 0.

    A user's last item is for the test and the one before for validation, if a third is left to
    train on. An item counts once for a user, and ratings of the same second stay in their order.
    """
    ratings = ratings.sort_values("timestamp", kind="stable").drop_duplicates(["user", "item"])
    pairs = torch.stack([torch.tensor(pd.factorize(ratings[c])[0]) for c in ("user", "item")])
    by_user = ratings.groupby("user")["item"]
    later = by_user.cumcount(ascending=False).where(by_user.transform("size") >= 3, 2)
    return [pairs[:, later.clip(upper=2).to_numpy() == count] for count in (2, 1, 0)]


@torch.no_grad()
def hits(vectors: Vectors, held_out: Tensor, known: Tensor) -> float:
    """How often a user's held-out item is in the top ten of all the items not `known` to them.

    A tie counts against it.
    """
    user_vectors, item_vectors, bias = vectors
    shape = {"user": len(user_vectors), "item": len(item_vectors)}
    history = mpkernels.heterograph({("user", "rated", "item"): tuple(known)}, shape)
    found = 0
    for users, items in held_out.split(max(1, SCORES_AT_ONCE // len(bias)), dim=1):
        scores = torch.addmm(bias, user_vectors[users], item_vectors.T)
        rows = torch.repeat_interleave(history.out_degrees(users))
        scores[rows, history.out_edges(users)[1]] = -torch.inf
        beaten = (scores < scores.gather(1, items[:, None])).sum(1, dtype=torch.int32)
        found += int((beaten >= len(bias) - TOP).sum())
    return found / held_out.shape[1]


def fit(model: BPR | PinSAGE, train: Tensor, val: Tensor, epochs: int, curves: Curves) -> Vectors:
    """The vectors of the epoch with the most validation hits."""
    optimizer = torch.optim.Adam(model.parameters(), lr=model.RATE)
    best_hits = -1.0
    for _ in range(epochs):
        losses = []
        for batch in torch.randperm(train.shape[1]).split(model.BATCH):
            loss = model.loss(*train[:, batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        with torch.no_grad():
            vectors = tuple(part.clone() for part in model())
        if (score := hits(vectors, val, train)) > best_hits:
            best_hits, best = score, vectors
        curves.record(training_loss=sum(losses) / len(losses), validation_hits=score)
    return best


def rating_graph(train: Tensor, num_users: int, num_items: int) -> DGLGraph:
    users, items = train
    edges = {
        ("user", "rated", "item"): (users, items),
        ("item", "rated_by", "user"): (items, users),
    }
    return mpkernels.heterograph(edges, {"user": num_users, "item": num_items})


def main() -> None:
    parser = flags(__doc__, DATASETS, epochs=30)
    parser.add_argument(
        "--model", choices=[*LEARNERS, "popularity"], default="pinsage", help="what ranks the items"
    )
    parser.add_argument(
        "--ratings", type=Path, metavar="FILE", help="your own ratings, in a form of MovieLens's"
    )
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    mpkernels.seed(args.seed)

    path = args.ratings or fetch(DATASETS[args.dataset], args.dataset)
    try:
        ratings = read_ratings(path)
    except RatingsError as error:
        raise SystemExit(str(error)) from None
    train, val, test = (part.to(args.device) for part in split_by_time(ratings))
    if not test.numel():
        raise SystemExit(f"{path}: no user has rated three items, so there is nothing to test on")
    num_users, num_items = ratings["user"].nunique(), ratings["item"].nunique()
    print(f"{len(ratings):,} ratings of {num_items:,} items by {num_users:,} users")
    g = rating_graph(train, num_users, num_items)

    if args.model in LEARNERS:
        curves = Curves(args.epochs, args.model)
        vectors = fit(LEARNERS[args.model](g).to(args.device), train, val, args.epochs, curves)
    else:
        curves, vectors = Curves(1, args.model), popularity(g)
        curves.record(validation_hits=hits(vectors, val, train))
    if args.plot:
        plot(args.plot, curves)
    print(f"Validation hits@{TOP} {max(curves.history['validation_hits']):.4f}")
    print(f"Test hits@{TOP} {hits(vectors, test, torch.cat([train, val], 1)):.4f}")


if __name__ == "__main__":
    main()
