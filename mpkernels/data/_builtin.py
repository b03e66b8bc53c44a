"""How the built-in data sets find, unpack and cache their files."""

import os
import shutil
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._files.api import load_graphs, save_graphs
from mpkernels._files.atomic import Filename, replacing
from mpkernels.data._archives import extract_archive
from mpkernels.data._base import DGLBuiltinDataset, DGLDataset, Transform, digest
from mpkernels.data._download import download, file_name
from mpkernels.data._files import dgl_dir, place, reading


class Alias:
    """Another name for an attribute. DGL's classes differ in these, and subclasses use them."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, owner: Any, cls: type | None = None) -> Any:
        return self if owner is None else getattr(owner, self.name)

    def __set__(self, owner: Any, value: Any) -> None:
        setattr(owner, self.name, value)


def cache_path(dataset: DGLDataset, suffix: str) -> Path:
    """Apart from DGL's folders, since DGL takes one that exists for a finished download."""
    name = f"{os.path.basename(dataset.save_path)}_{dataset.hash}{suffix}"
    return Path(dataset.save_dir, "mpkernels-cache", name)


def _default_paths() -> dict[str, str | None]:
    folder = dgl_dir()
    return {"_raw_dir": folder, "_save_dir": folder, "_url": None, "_root": None, "_folder": None}


class Builtin(DGLBuiltinDataset):
    """A set that its `_read` builds from the file at `url`, or from the folder that it unpacks to.

    Downloads go to the data root, and are unpacked where DGL unpacks them.
    """

    _set: str  # in a class that stands for one set of a family, the set's name
    _dgl_file = "{}.zip"  # what DGL calls the download in `raw_dir`, given the set's name
    _cached = False  # for a set that is slow to build, or random
    _forgets_paths = False  # in its pickles, which users pass on and which have never held any
    _folder: Path | None = None  # of a download that is read as it is
    _is_building = False  # At any other time, a call of `save` is the user's.
    _num_classes = Alias("num_classes")

    def __init__(
        self,
        name: str,
        url: str | None,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
        hash_key: tuple[Any, ...] = (),
    ) -> None:
        self._root, self._is_building = raw_dir, True
        folder = os.path.expanduser(raw_dir or dgl_dir())
        super().__init__(name, url, folder, hash_key, force_reload, verbose, transform)
        del self._is_building

    def __getstate__(self) -> dict[str, Any]:
        forgotten = _default_paths() if self._forgets_paths and self._is_ours() else ()
        return {name: value for name, value in vars(self).items() if name not in forgotten}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_default_paths())
        # In version 0.1 these were plain attributes.
        moved = {name: f"_{name}" for name in ("name", "url", "raw_dir", "verbose")}
        vars(self).update({moved.get(name, name): value for name, value in state.items()})

    def download(self) -> None:
        if self.url is not None:
            file = self._fetch(self.url)
            if self._unpacks:
                extract_archive(file, self.raw_path)
            else:
                self._folder = file.parent
                if type(self).process is not Builtin.process:
                    self._leave_as_dgl_would(file)

    def _leave_as_dgl_would(self, file: Path) -> None:
        """A `process` that was written for DGL looks for the file in `raw_dir`."""
        path = Path(self.raw_dir, self._dgl_file.format(self.name))
        if path.suffix == file.suffix and not path.exists():
            with file.open("rb") as source, replacing(path) as copy:
                shutil.copyfileobj(source, copy)

    def process(self) -> None:
        path = Path(self.raw_path) if self._unpacks else self._fetch(self.url)
        with reading(path):
            self._read(path)

    def has_cache(self) -> bool:
        return self._keeps_cache() and cache_path(self, ".bin").exists()

    def save(self) -> None:
        if self._keeps_cache():
            # A read-only folder only makes the next load slower, unless it loses a user's edits.
            with suppress(DGLError) if self._is_building else nullcontext():
                save_graphs(cache_path(self, ".bin"), *self._contents())
        elif not self._is_building:
            warnings.warn(f"{self.name} has no cache to save to. Use save_graphs", stacklevel=2)

    def load(self) -> None:
        self._restore(*load_graphs(cache_path(self, ".bin")))

    @property
    def raw_path(self) -> str:
        """The folder that holds the raw files."""
        return str(self._folder or self._dgl_path)

    def _read(self, path: Path) -> None:
        raise NotImplementedError

    def _contents(self) -> tuple[list[DGLGraph], dict[str, Tensor]]:
        raise NotImplementedError

    def _restore(self, graphs: list[DGLGraph], labels: dict[str, Tensor]) -> None:
        raise NotImplementedError

    def _keeps_cache(self) -> bool:
        """A user's subclass may build something else, so it neither reads nor writes the cache."""
        return self._cached and self._is_ours()

    def _is_ours(self) -> bool:
        return type(self).__module__.startswith("mpkernels.")

    @property
    def _unpacks(self) -> bool:
        return self._dgl_file.endswith((".zip", "gz"))

    @property
    def _dgl_path(self) -> Path:
        return Path(self.raw_dir, self._folder_name())

    def _is_unpacked(self) -> bool:
        """A failed download leaves the folder empty, and the archive itself may lie in it."""
        return any(path.suffix != ".zip" for path in self._dgl_path.glob("[!.]*"))

    def _download(self) -> None:
        if not self._is_unpacked():
            self.download()

    def _place(self, url: Any) -> Path:
        return place(self.name, file_name(url).partition("?")[0], self._root)

    def _fetch(self, url: Any) -> Path:
        """The publisher's file: in the data root, or where DGL left it, or else downloaded."""
        ours = self._place(url)
        left = Path(self.raw_dir, self._dgl_file.format(self.name)), self._dgl_path / ours.name
        found = next((path for path in (ours, *left) if path.is_file()), None)
        return found or Path(download(url, ours, retries=1))

    def _get_hash_url_suffix(self) -> str:
        if "dropbox.com" in (self.url or ""):  # DGL hashes these with their source's indentation.
            return "_" + digest(f"\n{'':12}{self.url}\n{'':12}")
        return super()._get_hash_url_suffix()

    def _transformed(self, g: DGLGraph) -> DGLGraph:
        return g if self._transform is None else self._transform(g)

    def _report(self, outcome: str) -> None:
        if self.verbose:
            print(self)


class Named:
    """Comes before a family's class among the bases of one of its sets, and fills in the name."""

    _set: str

    def __init__(
        self,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = True,
        transform: Transform | None = None,
    ) -> None:
        family: Any = super()
        family.__init__(self._set, raw_dir, force_reload, verbose, transform)
