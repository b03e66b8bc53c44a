"""Weak references whose ends run no Python code, where a signal's exception would be dropped."""

import weakref
from collections.abc import Hashable
from functools import partial
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class WeakValues(Generic[_Value]):
    """A ``WeakValueDictionary`` whose callback is a builtin."""

    def __init__(self) -> None:
        self._references: dict[Hashable, weakref.ref[_Value]] = {}

    def get(self, key: Hashable) -> _Value | None:
        reference = self._references.get(key)
        return None if reference is None else reference()

    def put(self, key: Hashable, value: _Value) -> _Value:
        self._references[key] = weakref.ref(value, partial(self._references.pop, key))
        return value
