"""What clients of the JSON gateway depend on: all that its OpenAPI document says, but for prose."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def facts_of(place: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            if key not in ("description", "summary") or not isinstance(member, str):
                yield from facts_of(f"{place} {key}", member)
    elif isinstance(value, list):
        # The order of parameters and of an enum's values means nothing.
        for item in value:
            is_named = isinstance(item, dict) and "name" in item
            yield from facts_of(f"{place} {item['name']}" if is_named else place, item)
    else:
        yield f"{place}: {json.dumps(value)}"


def http_facts(root: Path) -> list[str]:
    document = json.loads((root / "openapi.json").read_text())
    return [*facts_of("route", document["paths"]), *facts_of("shared", document["components"])]
