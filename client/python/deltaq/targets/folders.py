"""A folder on a disk or in S3, with the few operations that are atomic on both."""

import contextlib
import os
import secrets
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

from deltaq.errors import Error


class Folder(ABC):
    """Names are relative paths. Reading or moving a missing file raises FileNotFoundError."""

    @abstractmethod
    def list(self, subfolder: str) -> list[str]:
        """Returns the sorted names of the files directly in it."""

    @abstractmethod
    def read(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """Opens a file, in which the caller can seek."""

    @abstractmethod
    def write(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """Opens a new file, which is durable at the end of the `with` statement."""

    @abstractmethod
    def create(self, name: str, content: bytes) -> bool:
        """Makes a small file appear whole. Returns False if that name exists."""

    @abstractmethod
    def move(self, name: str, new_name: str) -> None:
        """Makes a file appear whole under a new name."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """A missing file is no error."""

    def is_unreachable(self, error: Exception) -> bool:
        return False


def folder_at(place: str) -> Folder:
    if place.startswith("s3://"):
        return _S3Folder(place)
    if "://" in place:
        raise Error("parquet: takes a local folder, or s3://BUCKET/PREFIX")
    return _LocalFolder(Path(os.path.abspath(place)))


class _LocalFolder(Folder):
    def __init__(self, root: Path) -> None:
        self._root = root

    def list(self, subfolder: str) -> list[str]:
        path = self._root / subfolder
        return sorted(os.listdir(path)) if path.exists() else []

    def read(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return open(self._root / name, "rb")

    @contextlib.contextmanager
    def write(self, name: str) -> Iterator[IO[bytes]]:
        with self._entry(name) as path, open(path, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())

    def create(self, name: str, content: bytes) -> bool:
        draft = f"{name}-{secrets.token_hex(8)}.draft"
        with self.write(draft) as file:
            file.write(content)
        try:
            with self._entry(name) as path:
                os.link(self._root / draft, path)
        except FileExistsError:
            return False
        finally:
            self.delete(draft)
        return True

    def move(self, name: str, new_name: str) -> None:
        with self._entry(new_name) as path:
            os.rename(self._root / name, path)

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    @contextlib.contextmanager
    def _entry(self, name: str) -> Iterator[Path]:
        """Yields the path of a file that the caller makes, and then makes its name durable."""
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
        for folder in path.parents[:len(Path(name).parts)]:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class _S3Folder(Folder):
    """It takes its settings from the usual variables and files of AWS."""

    def __init__(self, url: str) -> None:
        import boto3  # A local folder does without it.

        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".removeprefix("/")
        self._s3 = boto3.client("s3")

    def list(self, subfolder: str) -> list[str]:
        prefix = f"{self._prefix}{subfolder}/"
        pages = self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=prefix, Delimiter="/")
        names = (each["Key"].removeprefix(prefix) for page in pages
                 for each in page.get("Contents", ()))
        return sorted(filter(None, names))

    @contextlib.contextmanager
    def read(self, name: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as copy:
            with self._existing(name):
                self._s3.download_fileobj(self._bucket, self._prefix + name, copy)
            copy.seek(0)
            yield copy

    @contextlib.contextmanager
    def write(self, name: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as draft:
            yield draft
            draft.seek(0)
            self._s3.upload_fileobj(draft, self._bucket, self._prefix + name)

    def create(self, name: str, content: bytes) -> bool:
        try:
            self._s3.put_object(**self._object(name), Body=content, IfNoneMatch="*")
        except self._s3.exceptions.ClientError as error:
            # 409 means that a rival's request for the same name is under way.
            if _status_of(error) in (409, 412):
                return False
            raise
        return True

    def move(self, name: str, new_name: str) -> None:
        with self._existing(name):
            self._s3.copy(self._object(name), self._bucket, self._prefix + new_name)
        self.delete(name)

    def delete(self, name: str) -> None:
        self._s3.delete_object(**self._object(name))

    def is_unreachable(self, error: Exception) -> bool:
        from botocore.exceptions import ConnectionError, HTTPClientError

        return isinstance(error, (ConnectionError, HTTPClientError)) or (
            isinstance(error, self._s3.exceptions.ClientError) and _status_of(error) >= 500)

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    @contextlib.contextmanager
    def _existing(self, name: str) -> Iterator[None]:
        try:
            yield
        except self._s3.exceptions.ClientError as error:
            # Servers differ in the error that they give for the source of a copy.
            if _status_of(error) == 404 or not self._s3.list_objects_v2(
                    Bucket=self._bucket, Prefix=self._prefix + name).get("Contents"):
                raise FileNotFoundError(f"s3://{self._bucket}/{self._prefix}{name}") from None
            raise


def _status_of(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])
