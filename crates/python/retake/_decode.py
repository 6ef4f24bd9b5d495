"""Making typed results of the dicts and lists that the native module returns."""

from __future__ import annotations

import base64
import dataclasses
import functools
import os
import types
import typing
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Decoder = Callable[[Any], Any]


def decode(kind: type[T], value: object) -> T:
    """`value` as a `kind`: a dataclass, or a list of them."""
    decoded: T = _decoder_for(typing.cast("Any", kind))(value)
    return decoded


def exact_text(record: Mapping[str, Any], key: str) -> Any:
    """The field `key`. Bytes that are not UTF-8 are kept, as `os.listdir` keeps them."""
    encoded = record.get(f"{key}_base64")
    return record[key] if encoded is None else os.fsdecode(base64.b64decode(encoded))


def _time(text: str) -> datetime:
    """A time in UTC. Before Python 3.11, `fromisoformat` takes neither `Z` nor nanoseconds."""
    seconds, _, fraction = text.removesuffix("Z").partition(".")
    microsecond = int(fraction[:6].ljust(6, "0"))
    return datetime.fromisoformat(seconds).replace(microsecond=microsecond, tzinfo=timezone.utc)


@functools.cache
def _decoder_for(kind: Any) -> Decoder:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is list:
        item = _decoder_for(arguments[0])
        return lambda values: [item(value) for value in values]
    if origin is tuple:
        return tuple
    if origin in (types.UnionType, typing.Union):
        present = _decoder_for(arguments[0])
        return lambda value: None if value is None else present(value)
    if kind is datetime:
        return _time
    if kind is Path:
        return Path
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _record_decoder(kind)
    return lambda value: value


def _record_decoder(kind: type[Any]) -> Decoder:
    hints = typing.get_type_hints(kind)
    fields = [
        (field.name, field.metadata.get("key", field.name), _decoder_for(hints[field.name]))
        for field in dataclasses.fields(kind)
    ]

    def decode_record(record: Mapping[str, Any]) -> Any:
        present = ((name, key, decoder) for name, key, decoder in fields if key in record)
        return kind(**{name: decoder(exact_text(record, key)) for name, key, decoder in present})

    return decode_record
