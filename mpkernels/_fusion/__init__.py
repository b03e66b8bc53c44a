"""Fuses UDFs and whole models: records what they do to tensors, rewrites that, and runs it.

Each call goes through these modules in turn:

================  ================================================================================
``scope``         decides whether recording is safe, and pays
``recording``     watches the function, whose tensors are ``deferred`` while it does what we know
``translations``  gives each known torch call as an expression, which ``templates`` checks and keeps
``storing``       computes what is needed, and decides what else to store on the way
``lowering``      joins the recorded calls into expressions
``rewrites``      improves those
``planning``      cuts them into kernels and torch calls, and ``running`` makes these
================  ================================================================================

For ``fuse``, ``model`` watches all the calls of a forward pass and hands them to recordings.
``saved`` and ``bypass`` keep edits and gradients as they are on the plain path.
"""
