"""Names by which DAGs can be told apart."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path


def telling_names(files: Collection[Path]) -> dict[Path, str]:
    """Each file's name, with as many of its folders as it takes to differ from the others."""

    def name(file: Path) -> str:
        others = [each.parts for each in files if each != file]
        for length in range(1, len(file.parts)):
            if all(parts[-length:] != file.parts[-length:] for parts in others):
                return "/".join(file.parts[-length:])
        return str(file)

    return {file: name(file) for file in files}
