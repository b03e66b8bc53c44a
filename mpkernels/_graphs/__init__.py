"""A graph's types, fields and queries: all that message passing and the algorithms build on."""
