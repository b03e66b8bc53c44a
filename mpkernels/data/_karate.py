"""Zachary's karate club, which networkx ships."""

import torch

from mpkernels._conversion.importing import from_networkx
from mpkernels.data._base import Transform
from mpkernels.data._dataset import SingleGraphDataset


class KarateClubDataset(SingleGraphDataset):
    """34 members of a club that split in two (Zachary 1977). Needs no download.

    `ndata["label"]` is 0 for those who followed the instructor, node 0, and 1 for those who
    followed the president, node 33. `transform` is applied to the graph on each access.
    """

    _forgets_paths = True

    def __init__(self, transform: Transform | None = None) -> None:
        super().__init__("karate_club", None, transform=transform)

    def process(self) -> None:
        import networkx as nx

        club = nx.karate_club_graph()
        g = from_networkx(club)
        labels = [int(side == "Officer") for _, side in club.nodes("club")]
        g.ndata["label"] = torch.tensor(labels, device=g.device)
        self._graph, self.num_classes = g, 2
