"""``python -m mpkernels check``: the DGL names that a program uses and that are not offered."""

from collections.abc import Sequence
from pathlib import Path

from mpkernels import compat
from mpkernels._check.names import Names, defined_in
from mpkernels._check.sources import UNREADABLE, cells_of, parsed, programs_in


def check(paths: Sequence[Path]) -> bool:
    """Prints each use of such a name. Returns whether all was read, and nothing is lacking."""
    files = list(dict.fromkeys(file for path in paths for file in programs_in(path)))
    compat.install()
    defined: set[str] = set()
    programs: list[Names] = []
    unread: set[Path] = set()

    def skip(file: Path, place: object, error: Exception) -> None:
        print(f"{place}: not checked: {error}")
        unread.add(file)

    for file in files:
        try:
            cells = cells_of(file)
        except UNREADABLE as error:
            skip(file, file, error)
            continue
        programs.append(names := Names())
        for place, source in cells.items():
            try:
                tree = parsed(source, in_notebook=file.suffix == ".ipynb")
                names.read(place, tree)
                defined.update(defined_in(tree))
            except UNREADABLE as error:
                skip(file, place, error)

    uses = [use for names in programs for use in names.lacking(defined)]
    for use in uses:
        print(f"{use.place}:{use.line}: {use.name} is not offered. {use.advice}")
    print(
        f"Names not offered: {len({use.name for use in uses})}. "
        f"Files checked: {len(files) - len(unread)} of {len(files)}."
    )
    return not uses and not unread
