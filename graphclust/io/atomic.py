"""Atomic file replacement, and the validation of output paths."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from graphclust.core.errors import InputError


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Write a file through a temporary one, which replaces ``path`` only if the block succeeds.

    Parameters
    ----------
    path : path-like
        The destination. An existing file keeps its permissions. A pipe or a device is written directly.

    Yields
    ------
    Path
        The path to write, with the same file name.

    Raises
    ------
    InputError
        If ``path`` is not writable.
    """
    path = Path(path)
    validate_output_paths([path])
    if _is_special_file(path):
        yield path
        return
    destination = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".graphclust-", dir=destination.parent) as directory:
        temporary_path = Path(directory, path.name)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if destination.exists():
            shutil.copymode(destination, temporary_path)
        temporary_path.replace(destination)


def validate_output_paths(output_paths: Iterable[Path | None], input_paths: Iterable[Path | None] = ()) -> None:
    """Check the output paths of a command before it starts its work.

    Parameters
    ----------
    output_paths, input_paths : iterable of Path or None
        The files that the command writes and reads. None is ignored.

    Raises
    ------
    InputError
        If an output is not writable, or is the same file as an input or another output.
    """
    roles = {path: "an input" for path in input_paths if path}
    for path in filter(None, output_paths):
        for other, role in roles.items():
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise InputError(f"{path} is also {role} of this command. Choose another name for the output.")
        roles[path] = "another output"
        if path.is_dir():
            raise InputError(f"{path} is a directory. Name a file inside it.")
        if _is_special_file(path):
            continue
        directory = path.resolve().parent
        if not directory.is_dir():
            raise InputError(f"The directory {path.parent} does not exist, so {path.name} cannot be written there.")
        if not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise InputError(f"{path} or its directory is read-only. Choose another path for the output.")


def _is_special_file(path: Path) -> bool:
    return path.exists() and not path.is_file()
