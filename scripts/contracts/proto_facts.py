"""What clients of the gRPC API depend on: every RPC, field and enum value."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2  # type: ignore[import]


def field_fact(owner: str, message: Any, field: Any) -> str:
    kind = field.type_name.lstrip(".") or field.Type.Name(field.type).removeprefix("TYPE_").lower()
    if field.proto3_optional:
        kind = f"optional {kind}"
    elif field.HasField("oneof_index"):
        kind = f"{kind} in oneof {message.oneof_decl[field.oneof_index].name}"
    elif field.label == field.LABEL_REPEATED:
        kind = f"repeated {kind}"
    return f"field {owner}.{field.name} = {field.number}: {kind}, JSON {field.json_name}"


def type_facts(scope: str, place: str, messages: Any, enums: Any) -> Iterator[str]:
    for enum in enums:
        yield f"enum {scope}.{enum.name} in {place}"
        for value in enum.value:
            yield f"value {scope}.{enum.name}.{value.name} = {value.number}"
    for message in messages:
        name = f"{scope}.{message.name}"
        yield f"message {name} in {place}"
        for field in message.field:
            yield field_fact(name, message, field)
        yield from type_facts(name, place, message.nested_type, message.enum_type)


def rpc_facts(package: str, service: Any) -> Iterator[str]:
    for rpc in service.method:
        takes = "stream " * rpc.client_streaming + rpc.input_type.lstrip(".")
        gives = "stream " * rpc.server_streaming + rpc.output_type.lstrip(".")
        yield f"rpc {package}.{service.name}.{rpc.name}({takes}) returns ({gives})"


def proto_facts(root: Path) -> list[str]:
    compiled = subprocess.run(
        ["protoc", "-I", root, "--descriptor_set_out=/dev/stdout", *sorted(root.rglob("*.proto"))],
        check=True, stdout=subprocess.PIPE)
    facts: list[str] = []
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.stdout).file:
        for service in file.service:
            facts += rpc_facts(file.package, service)
        facts += type_facts(file.package, file.name, file.message_type, file.enum_type)
    return facts
