"""Holds the proto files to what earlier releases promised.

The contract is a list of facts, one a line, about everything that a client's code or bytes depend
on. A change is compatible if every fact of the baseline still holds. A fact that is missing from
the baseline fails the check too, because nothing would guard it after its release.
"""

import argparse
import subprocess
import sys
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


def contract(root: Path) -> list[str]:
    compiled = subprocess.run(
        ["protoc", "-I", root, "--descriptor_set_out=/dev/stdout", *sorted(root.rglob("*.proto"))],
        check=True, stdout=subprocess.PIPE)
    facts: list[str] = []
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.stdout).file:
        for service in file.service:
            facts += rpc_facts(file.package, service)
        facts += type_facts(file.package, file.name, file.message_type, file.enum_type)
    return facts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder of baseline.txt and the proto files")
    parser.add_argument("--record", action="store_true", help="add what is new to the baseline")
    parser.add_argument("--break", dest="breaking", action="store_true",
                        help="accept an incompatible change")
    arguments = parser.parse_args()

    baseline = arguments.root / "baseline.txt"
    facts = contract(arguments.root)
    promised = set(baseline.read_text().splitlines())
    broken = sorted(promised - set(facts))
    if broken and not arguments.breaking:
        print("Incompatible change to the proto files. Clients rely on:", *broken, sep="\n  ",
              file=sys.stderr)
        return 1
    if arguments.record:
        baseline.write_text("".join(f"{fact}\n" for fact in facts))
    elif added := [fact for fact in facts if fact not in promised]:
        print("The baseline lacks these additions. Record them with ./dev proto-baseline:", *added,
              sep="\n  ", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
