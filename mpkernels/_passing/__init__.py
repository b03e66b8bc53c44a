"""Message passing: ``update_all`` and its kin, with builtins and Python functions."""
