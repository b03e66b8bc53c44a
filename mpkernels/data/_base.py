"""The base classes of users' own data sets."""

import hashlib
import os
import warnings
from collections.abc import Callable
from typing import Any

from mpkernels._dglgraph import DGLGraph
from mpkernels.data._archives import extract_archive
from mpkernels.data._download import download
from mpkernels.data._files import get_download_dir, makedirs

Transform = Callable[[DGLGraph], DGLGraph]


class DGLDataset:
    """A data set that is built once and then read from its cache.

    A subclass defines `process`, `__getitem__` and `__len__`, and `download` if its raw files
    are elsewhere. To be cached it defines `save`, `load` and `has_cache` too. The constructor
    calls `load` if there is a cache, and otherwise `download` (unless `raw_path` exists),
    `process` and `save`. So a subclass sets what these need before it calls the constructor.

    Args:
        name: The set's name, which its folders take.
        url: Where `download` may find the raw files. Its hash is added to the folders' names.
        raw_dir: The folder above the raw files. By default `get_download_dir()`.
        save_dir: The folder above the cache. By default `raw_dir`.
        hash_key: The settings from which `hash` is computed.
        force_reload: Whether to ignore the cache and build the set afresh.
        verbose: Whether to print which of the two happened.
        transform: Kept as `_transform`, for `__getitem__` to apply.
    """

    # Subclasses written for DGL read and override the names with an underscore too.

    def __init__(
        self,
        name: str,
        url: str | None = None,
        raw_dir: str | None = None,
        save_dir: str | None = None,
        hash_key: tuple[Any, ...] = (),
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self._name, self._url, self._hash_key = name, url, hash_key
        self._force_reload, self._verbose, self._transform = force_reload, verbose, transform
        self._raw_dir = get_download_dir() if raw_dir is None else raw_dir
        self._save_dir = self._raw_dir if save_dir is None else save_dir
        self._hash = self._get_hash()
        self._load()

    def download(self) -> None:
        """Puts the raw files under `raw_dir`, which exists by then."""

    def process(self) -> None:
        """Builds the items from the raw files."""

    def save(self) -> None:
        """Writes the cache, usually under `save_path` with `save_graphs` and `save_info`."""

    def load(self) -> None:
        """Reads what `save` wrote. If this raises, the set is built afresh."""

    def has_cache(self) -> bool:
        """Whether there is anything for `load` to read."""
        return False

    def __getitem__(self, idx: Any) -> Any:
        """An item, such as a graph and its label. A subclass defines it."""
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    @property
    def name(self) -> str:
        """The set's name."""
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def url(self) -> str | None:
        """Where the raw files come from."""
        return self._url

    @url.setter
    def url(self, url: str | None) -> None:
        self._url = url

    @property
    def verbose(self) -> bool:
        """Whether the set says what it does."""
        return self._verbose

    @verbose.setter
    def verbose(self, verbose: bool) -> None:
        self._verbose = verbose

    @property
    def hash(self) -> str:
        """Eight characters computed from `hash_key`, to name the cache of each setting."""
        return self._hash

    @property
    def raw_dir(self) -> str:
        """The folder above `raw_path`."""
        return self._raw_dir

    @raw_dir.setter
    def raw_dir(self, raw_dir: str) -> None:
        self._raw_dir = raw_dir

    @property
    def raw_path(self) -> str:
        """This set's own folder under `raw_dir`."""
        return os.path.join(self.raw_dir, self._folder_name())

    @property
    def save_dir(self) -> str:
        """The folder above `save_path`."""
        return self._save_dir

    @property
    def save_path(self) -> str:
        """This set's own folder under `save_dir`."""
        return os.path.join(self.save_dir, self._folder_name())

    def __repr__(self) -> str:
        return f'Dataset("{self.name}", num_graphs={len(self)}, save_path={self.save_path})'

    def _load(self) -> None:
        if not self._force_reload and self.has_cache():
            try:
                self.load()
            except Exception as error:
                warnings.warn(
                    f"{self.name} is built afresh, since its cache failed to load: {error!r}",
                    stacklevel=3,
                )
            else:
                self._report("read from its cache")
                return
        self._download()
        self.process()
        self.save()
        self._report("built from its raw files")

    def _download(self) -> None:
        if not os.path.exists(self.raw_path):
            makedirs(self.raw_dir)
            self.download()

    def _report(self, outcome: str) -> None:
        if self.verbose:
            print(f"{self.name} was {outcome}.")

    def _folder_name(self) -> str:
        return self.name + self._get_hash_url_suffix()

    def _get_hash_url_suffix(self) -> str:
        return "" if self._url is None else f"_{digest(self._url)}"

    def _get_hash(self) -> str:
        return digest(self._hash_key)


class DGLBuiltinDataset(DGLDataset):
    """A `DGLDataset` whose raw files are in the zip file at `url`."""

    def __init__(
        self,
        name: str,
        url: str | None,
        raw_dir: str | None = None,
        hash_key: tuple[Any, ...] = (),
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        super().__init__(name, url, raw_dir, None, hash_key, force_reload, verbose, transform)

    def download(self) -> None:
        """Puts the raw files in `raw_path`, and downloads them only if they are missing."""
        if self.url is not None:
            archive = os.path.join(self.raw_dir, f"{self.name}.zip")
            extract_archive(download(self.url, archive, overwrite=False), self.raw_path)


def digest(value: object) -> str:
    """As in DGL, so that the folders and caches that it made are found."""
    return hashlib.sha1(str(value).encode()).hexdigest()[:8]
