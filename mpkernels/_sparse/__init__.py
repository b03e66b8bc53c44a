"""The sparse matrix class, which a graph's ``adj`` returns, and the work behind its methods."""
