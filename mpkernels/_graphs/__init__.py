"""The graph: its storage, its class, and its behaviour in one module for each topic."""
