"""Looks for slow corners across operators, types, shapes and graphs."""
