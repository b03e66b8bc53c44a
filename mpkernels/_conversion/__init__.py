"""Making graphs: from ids, from other libraries' graphs, and from other graphs."""
