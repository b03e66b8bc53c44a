"""Our data sets' items and DGL's, as tensors that can be compared."""

import numpy as np
import scipy.sparse
import torch


def plain(item, ordered=True):
    """Without ``ordered``, the edges into one node are sorted by source, and lose their fields."""
    if isinstance(item, tuple | list):
        return [plain(part, ordered) for part in item]
    if isinstance(item, dict):
        return {key: plain(part, ordered) for key, part in item.items()}
    if scipy.sparse.issparse(item):
        return torch.from_numpy(item.toarray())
    if not hasattr(item, "canonical_etypes"):
        return torch.from_numpy(item) if isinstance(item, np.ndarray) else item
    parts = {ntype: [item.num_nodes(ntype), dict(item.nodes[ntype].data)] for ntype in item.ntypes}
    for etype in item.canonical_etypes:
        src, dst = (ids.long() for ids in item.edges(etype=etype))
        in_order = [src, dst, dict(item.edges[etype].data)]
        parts[etype] = in_order if ordered else [dst, (dst * item.num_nodes() + src).sort()[0]]
    return parts


def assert_same_items(ours, theirs, ordered=True):
    assert len(ours) > 0
    items = [plain([one[i] for i in range(len(ours))], ordered) for one in (ours, theirs)]
    torch.testing.assert_close(*items, equal_nan=True)
