"""Fuses UDFs: records what they do to their tensors, rewrites that, and runs it on few kernels.

Each call goes through these modules in turn:

================  ================================================================================
``scope``         decides whether recording is safe, and pays
``recording``     watches the function, whose tensors are ``deferred`` while it does what we know
``translations``  gives each known torch call as an expression, which ``templates`` checks and keeps
``lowering``      joins the recorded calls into expressions
``rewrites``      improves those
``planning``      cuts them into kernels and torch calls, and ``running`` makes these
================  ================================================================================
"""
