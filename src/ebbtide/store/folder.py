"""The plain files of a local store: its marker, its texts and its generation."""

import json
import os
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ebbtide.errors import StoreError
from ebbtide.store.backend import FORMAT, check_format

_own_name = re.compile(r"([a-z0-9]{16})\.txt|\.[0-9a-f]{16}\.part").fullmatch


def owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Folder:
    def __init__(self, place: str) -> None:
        self.root = Path(os.path.abspath(os.path.expanduser(place)))
        self.texts = self.root / "text"
        self.index = str(self.root / "index.sqlite")
        self._marker = self.root / "ebbtide.json"
        self._generation = str(self.root / "generation")
        self._secret = secrets.token_bytes(32)

    def secret(self) -> bytes:
        return self._secret

    def read_marker(self) -> bool:
        """Refuse a newer format, and take up the store's secret. False if the marker is missing or damaged."""
        try:
            marker = json.loads(self._marker.read_bytes())
            check_format(marker["format"], str(self.root))
            self._secret = bytes.fromhex(marker["secret"])
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return False
        return True

    def create(self) -> None:
        """Make the folders. A folder that is new, or has lost its marker, must hold no one else's `text`."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        self.texts.mkdir(0o700, exist_ok=True)
        if not self._marker.exists() and not all(map(_own_name, os.listdir(self.texts))):
            raise StoreError(f"{self.root} is not an ebbtide store: it has other files in 'text'. Use an empty folder.")

    def write_marker(self) -> None:
        """A process that outlives its store hands its secret on, so that its refs keep their meaning."""
        self.texts.chmod(0o700)
        self._replace(self._marker, json.dumps({"format": FORMAT, "secret": self._secret.hex()}).encode())

    def read(self, ref: str) -> bytes | None:
        try:
            with open(f"{self.texts}/{ref}.txt", "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            return None

    def write(self, ref: str, data: bytes) -> None:
        self.texts.mkdir(0o700, exist_ok=True)
        self._replace(f"{self.texts}/{ref}.txt", data)

    def drop(self, ref: str) -> None:
        (self.texts / f"{ref}.txt").unlink(missing_ok=True)

    def keep_only(self, refs: Collection[str]) -> None:
        """Remove what a killed writer or a lost index left behind. No one else may be writing."""
        with suppress(FileNotFoundError):
            for name in os.listdir(self.texts):
                if (own := _own_name(name)) and own[1] not in refs:
                    (self.texts / name).unlink(missing_ok=True)

    def generation(self) -> object | None:
        try:
            status = os.stat(self._generation)
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def advance_generation(self) -> None:
        """The file grows by a byte, since two changes can share a timestamp."""
        try:
            with open(self._generation, "ab", buffering=0, opener=owner_only) as file:
                if file.tell() >= 4000:
                    file.truncate(0)
                file.write(b".")
        except OSError:
            with suppress(OSError):
                os.unlink(self._generation)

    def _replace(self, path: str | Path, data: bytes) -> None:
        part = f"{self.texts}/.{secrets.token_hex(8)}.part"
        try:
            with open(part, "xb", opener=owner_only) as file:
                file.write(data)
            os.replace(part, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(part)
            raise
