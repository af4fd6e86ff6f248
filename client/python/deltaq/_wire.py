"""The messages of deltaq.v1, made from the compiled proto files.

They have a pool of their own, so they never clash with stubs that the program has generated.
"""

from datetime import UTC, datetime, timedelta
from importlib import resources
from types import SimpleNamespace
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any
# The bytes of a message, in pieces that are not joined yet.
Parts: TypeAlias = list[Any]

_pool = descriptor_pool.DescriptorPool()

# Every message class and enum value: pb.PushRequest, pb.ENCODING_ARROW.
pb = SimpleNamespace()

_compiled = resources.files("deltaq").joinpath("v1.binpb").read_bytes()
for _proto in descriptor_pb2.FileDescriptorSet.FromString(_compiled).file:
    _file = _pool.AddSerializedFile(_proto.SerializeToString())
    for _name, _message in _file.message_types_by_name.items():
        setattr(pb, _name, message_factory.GetMessageClass(_message))
    for _enum in _file.enum_types_by_name.values():
        vars(pb).update({value.name: value.number for value in _enum.values})


def response_class(rpc: str) -> Any:
    """Returns the class of the answers of an RPC such as "Consumer/Open"."""
    service, method = rpc.split("/")
    found = _pool.FindServiceByName(f"deltaq.v1.{service}").methods_by_name[method]
    return getattr(pb, found.output_type.name)


def _enum_words(message: Message, field: str) -> dict[str, int]:
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values
    prefix = values[0].name.removesuffix("UNSPECIFIED")
    return {value.name.removeprefix(prefix).lower().replace("_", "-"): value.number
            for value in values[1:]}


def word_of(message: Message, field: str) -> str | None:
    """Returns an enum field as the CLI spells it: REQUEST_MODE_INIT_NO_DATA is "init-no-data"."""
    words = _enum_words(message, field)
    return next((word for word in words if words[word] == getattr(message, field)), None)


def set_word(message: Message, field: str, word: str | None) -> None:
    """Sets an enum field from such a word. None leaves the default."""
    if word is None:
        return
    words = _enum_words(message, field)
    if word.lower() not in words:
        raise ValueError(f"{field} must be one of {', '.join(words)}, not {word!r}")
    setattr(message, field, words[word.lower()])


def time_of(message: Message, field: str) -> datetime | None:
    return getattr(message, field).ToDatetime(UTC) if message.HasField(field) else None


def duration_of(message: Message, field: str) -> timedelta | None:
    return getattr(message, field).ToTimedelta() if message.HasField(field) else None


def nested(field: int, parts: Parts) -> Parts:
    """Returns the encoding of a message field or bytes field whose content is `parts`, joined.

    protobuf would copy a large value at each level of nesting, which costs more than sending it.
    """
    prefix = bytearray([field << 3 | 2])
    size = sum(map(len, parts))
    while size >= 0x80:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    prefix.append(size)
    return [prefix, *parts]
