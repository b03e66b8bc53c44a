"""From a graph to other edges: mutation, subgraphs, transforms, traversal and sampling."""
