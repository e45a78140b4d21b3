"""Lists one folder, local or remote, leaving out what is never a log."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from .files import File, Folder, is_local

WEIGHTS, MEDIA, PROGRAM = "weights or data", "media", "a compiled program or a working file"
LFS_START = b"version https://git-lfs"
LFS_POINTER = "a Git LFS pointer; `git lfs pull` fetches the file"
_BINARY = (WEIGHTS, MEDIA, PROGRAM)
_KINDS = {
    WEIGHTS: r"safetensors|bin|pth?|ckpt|distcp|gguf|onnx|h5|hdf5|keras|pb|msgpack|pkl|pickle|joblib|np[yz]|arrow"
    r"|model|data-\d+-of-\d+|pth\.tar",
    MEDIA: r"png|jpe?g|gif|webp|bmp|tiff?|svg|pdf|mp[34]|wav|flac|avi|ogg|mov|mkv|webm|ppm|pgm|dcm|nii",
    PROGRAM: r"py[cd]|so|whl|lock|part",
    "source code": r"pyi?|sh|bash|sbatch|slurm|bat|ps1|c|h|cc|cpp|cu|js|ts|java|go|rs",
    "a document": r"md|rst|tex|html?|css|xml|docx",
    "a file of settings": r"ya?ml|toml|ini|cfg|jinja",
}
_ENDING = re.compile(rf"(?i)\.(?:{'|'.join(f'({endings})' for endings in _KINDS.values())})(?:\.(?:gz|bz2|xz|zst))?$")
ARCHIVE = re.compile(r"(?i)\.(?:zip|tar|tgz|tbz2?|txz)$")
_NEVER_ENTERED = frozenset(
    {".git", ".hg", ".venv", ".cache", ".ipynb_checkpoints", "__pycache__", "__MACOSX", "node_modules", "site-packages"}
)


def why_never_a_log(name: str) -> str | None:
    """What a file is, if its ending alone shows that it is no log."""
    return _kind_by_ending(name[name.find(".") :])


@lru_cache(1024)
def _kind_by_ending(ending: str) -> str | None:
    match = _ENDING.search(ending)
    return list(_KINDS)[match.lastindex - 1] if match and match.lastindex else None


def is_binary(name: str) -> bool:
    """Whether a search passes the file by without so much as asking its size."""
    return why_never_a_log(name) in _BINARY


def is_lfs_pointer(head: bytes) -> bool:
    """Whether a file that begins like this only stands for one that Git has not fetched."""
    return head.startswith(LFS_START)


def is_archive(name: str) -> bool:
    return bool(ARCHIVE.search(name))


def list_folder(path: Path, root: Path | None = None) -> Folder:
    """With `root`, links to folders below it are left out, since those are reached by their real names."""
    folder = Folder(path, {}, set())
    if is_local(path):
        _list_local(folder, root)
    else:
        _list_remote(folder)
    folder.folders -= _NEVER_ENTERED
    return folder


def _list_local(folder: Folder, root: Path | None) -> None:
    with os.scandir(folder.path) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_dir():
                if not (root and entry.is_symlink() and Path(os.path.realpath(entry)).is_relative_to(root)):
                    folder.folders.add(entry.name)
            elif is_binary(entry.name):
                folder.binaries.add(entry.name)
            elif entry.is_file():
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    folder.files[entry.name] = File(
                        Path(entry.path), status.st_size, status.st_mtime, may_be_link=entry.is_symlink()
                    )
            elif entry.is_symlink():
                folder.reasons[entry.name] = "a link to a file that is not there; with git-annex or DVC, fetch it first"


def _list_remote(folder: Folder) -> None:
    from .files.remote import entries, size_and_time

    for name, info in entries(folder.path):
        if info["type"] == "directory":
            folder.folders.add(name)
        elif is_binary(name):
            folder.binaries.add(name)
        else:
            folder.files[name] = File(folder.path / name, *size_and_time(folder.path / name, info))
