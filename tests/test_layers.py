"""Holds the layers of docs/architecture.md one-way, by reading every #include."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

RULES = ["server/format", "model", "messages", "store"]
COMMITTING = [*RULES, "server/log", "server/state", "server/commit"]
CALLS = ["server/ingest", "server/delivery", "server/upkeep", "server/admin"]
SERVING = ["server/engine", "server/cluster", "server/access", "model", "messages", "store"]
ADAPTER = ["server/service", "server/access", "messages"]
CLIENT = ["client/sdk", "files", "client/sql", "model", "messages"]
JOBS = [*CLIENT, "client/odata", "client/definitions", "client/extract", "client/load",
        "client/verify"]

# Besides folders: "messages" and "services" are generated from proto/, "store" is the
# interface in storage/, and the rest are libraries.
MAY_USE = {
    "base/postgres": ["libpq"],
    "base": ["messages"],
    "model": ["messages"],
    "storage": ["store", "rocksdb", "base/postgres"],
    "server/format": ["model", "messages", "store"],
    "server/log": RULES,
    "server/state": RULES,
    "server/commit": [*RULES, "server/log", "server/state"],
    "server/ingest": COMMITTING,
    "server/delivery": COMMITTING,
    "server/upkeep": [*COMMITTING, "server/ingest", "server/delivery"],
    "server/admin": [*COMMITTING, "server/delivery"],
    "server/engine": [*CALLS, "server/commit", "messages"],
    "server/access": ["model", "messages"],
    "server/cluster": ["server/engine", "storage", "store", "model", "messages"],
    "server/service": [*SERVING, "asio"],
    "server/grpc": [*ADAPTER, "services", "grpc"],
    "server/http": [*ADAPTER, "files", "model", "asio"],
    "server/daemon": [*SERVING, "server/service", "server/grpc", "server/http", "server/upkeep",
                      "storage"],
    "client/sdk": ["model", "messages", "services", "grpc"],
    "files": ["model"],
    "client/sql": ["model", "base/postgres"],
    "client/odata": ["model", "libcurl"],
    "client/extract": [*CLIENT, "client/odata"],
    "client/load": CLIENT,
    "client/verify": [*CLIENT, "client/load"],
    "client/definitions": [*CLIENT, "client/odata", "client/extract"],
    "client/pipeline": [*JOBS, "base/postgres"],
    "client/cli": [*JOBS, "client/pipeline"],
    "examples": ["client/sdk", "client/load", "model", "messages"],
}

PATTERNS = [
    (r"deltaq/v1/.*\.grpc\.pb\.h", "services"),
    (r"deltaq/v1/", "messages"),
    (r"storage/(claimed_)?store\.h", "store"),
    (r"grpc(pp)?/", "grpc"),
    (r"rocksdb/", "rocksdb"),
    (r"libpq", "libpq"),
    (r"curl/", "libcurl"),
    (r"boost/(asio|beast)", "asio"),
    (r"tests/", "tests"),
]


def layer_of(path):
    return next((layer for layer in MAY_USE if path.startswith(layer + "/")), None)


def layer_behind(header):
    for pattern, name in PATTERNS:
        if re.match(pattern, header):
            return name
    public = (layer for layer in MAY_USE if (ROOT / layer / "include" / header).exists())
    return layer_of(header) or next(public, None)


def includes(text):
    return re.findall(r'^#include [<"](.+)[>"]', text, re.MULTILINE)


def layers_reached(path):
    """The layers of all that a file includes, directly or through other headers."""
    seen, waiting = set(), [path]
    while waiting:
        if (header := waiting.pop()) not in seen:
            seen.add(header)
            if (ROOT / header).is_file():
                waiting += includes((ROOT / header).read_text())
    return {layer_behind(header) for header in seen}


def violations(path, text):
    layer = layer_of(path)
    allowed = {None, layer, "base", *MAY_USE[layer]}
    headers = includes(text)
    return [f"{path} includes {name}" for name in headers if layer_behind(name) not in allowed]


def test_every_source_file_lies_in_a_layer_and_uses_only_what_that_may():
    files = [
        file
        for top in {layer.split("/")[0] for layer in MAY_USE}
        for file in (ROOT / top).rglob("*")
        if file.suffix in (".h", ".cc")
    ]
    assert len(files) > 100
    found = [v for f in files for v in violations(str(f.relative_to(ROOT)), f.read_text())]
    assert found == []


def test_no_adapter_reaches_the_engine_through_a_header_of_the_service():
    assert "server/engine" in layers_reached("server/service/handlers.h")
    files = [*ROOT.glob("server/grpc/*.cc"), *ROOT.glob("server/http/**/*.cc")]
    assert len(files) > 5
    for file in files:
        assert "server/engine" not in layers_reached(str(file.relative_to(ROOT))), file


def test_nothing_uses_the_internal_namespace_of_a_library():
    internal = re.compile(r"\b(grpc|protobuf|absl)::\w*internal\b")
    files = [file for layer in MAY_USE for file in (ROOT / layer).rglob("*")
             if file.suffix in (".h", ".cc")]
    assert [file for file in files if internal.search(file.read_text())] == []


def test_the_rules_have_no_cycle():
    below = {}
    while len(below) < len(MAY_USE):
        ready = {
            layer: used
            for layer, used in MAY_USE.items()
            if layer not in below and all(name in below or name not in MAY_USE for name in used)
        }
        assert ready, f"a cycle among {MAY_USE.keys() - below.keys()}"
        below.update(ready)


@pytest.mark.parametrize(
    "path, header",
    [
        ("server/engine/x.cc", "grpcpp/grpcpp.h"),
        ("server/engine/x.cc", "storage/rocksdb_store.h"),
        ("server/log/x.cc", "server/commit/system.h"),
        ("server/ingest/x.cc", "server/delivery/calls.h"),
        ("server/service/x.cc", "grpcpp/grpcpp.h"),
        ("server/service/x.cc", "server/http/http_server.h"),
        ("server/grpc/x.cc", "server/engine/engine.h"),
        ("server/http/x.cc", "server/cluster/systems.h"),
        ("storage/x.cc", "deltaq/batch.h"),
        ("model/x.cc", "deltaq/producer.h"),
        ("client/cli/x.cc", "server/format/keys.h"),
    ],
)
def test_an_include_against_the_layers_is_found(path, header):
    assert violations(path, f'#include "{header}"\n')


# The model's inner layers, and what each may use. An installed header belongs to the layer
# that implements it.
MODEL_MAY_USE = {
    "types": [],
    "batch": ["types"],
    "codec": ["types", "batch"],
    "rules": ["types", "batch", "codec"],
    "wire": ["types", "batch", "rules", "messages"],
    "text": ["types", "batch", "rules"],
    "arrow": ["types", "batch", "codec", "rules", "text", "messages"],
}
MODEL_HEADERS = {
    "types": ["value.h", "cell.h", "ids.h"],
    "batch": ["schema.h", "column.h", "column_cells.h", "batch.h", "internal_buffer.h"],
    "rules": ["process.h", "data_source.h", "subscription.h"],
}


def model_layer_of(path):
    folder, name = path.split("/")[1], Path(path).name
    if folder != "include":
        return folder
    return next(layer for layer, names in MODEL_HEADERS.items() if name in names)


def model_violations(path, text):
    layer = model_layer_of(path)
    found = []
    for header in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
        used = layer_behind(header)
        if used == "model":
            used = model_layer_of(header.replace("deltaq/", "model/include/"))
        if used not in (None, "base", layer, *MODEL_MAY_USE[layer]):
            found.append(f"{path} includes {header}")
    return found


def test_the_inner_layers_of_the_model_are_one_way():
    order = list(MODEL_MAY_USE)
    for index, layer in enumerate(order):
        assert not {*MODEL_MAY_USE[layer]} & {*order[index:]}
    files = [file for file in (ROOT / "model").rglob("*") if file.suffix in (".h", ".cc")]
    assert len(files) > 40
    assert [v for f in files
            for v in model_violations(str(f.relative_to(ROOT)), f.read_text())] == []


@pytest.mark.parametrize("path, header", [
    ("model/types/x.cc", "deltaq/batch.h"),
    ("model/include/deltaq/batch.h", "deltaq/process.h"),
    ("model/codec/x.cc", "model/rules/view.h"),
    ("model/rules/x.cc", "deltaq/v1/records.pb.h"),
])
def test_an_include_against_the_inner_layers_is_found(path, header):
    assert model_violations(path, f'#include "{header}"\n')
