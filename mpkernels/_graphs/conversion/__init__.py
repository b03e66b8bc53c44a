"""Graphs from and to ids, other libraries, and graphs of one type."""
