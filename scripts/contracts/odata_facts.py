"""What OData clients depend on. No document lists it, so a server is asked with one example."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from http_facts import facts_of

SERVICE = "/sap/opu/odata/sap/example_SRV/"
TRACK_CHANGES = {"Prefer": "odata.track-changes, odata.maxpagesize=1"}
# These differ from run to run.
MASKS = {r"D\d{14}_\d{9}": "TOKEN", r"(?<=skiptoken=)[^&\"]+": "PAGE",
         r"(?<=\"CreatedAt\":\"/Date\()\d+": "NOW"}


@contextlib.contextmanager
def gateway() -> Iterator[str]:
    """Runs a server, and gives its gateway's URL."""
    programs = Path(__file__).parents[2] / os.environ.get("DELTAQ_BIN", "build/bin")
    ports = [f"--{name}=127.0.0.1:0" for name in ("listen", "http", "gateway")]
    with tempfile.TemporaryDirectory() as data, subprocess.Popen(
            [programs / "deltaqd", "--data", data, *ports], text=True,
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            yield "http://" + server.stdout.readline().split("gateway=")[1].strip()
        finally:
            server.terminate()


def fetch(url: str, method: str = "GET", body: Any = None,
          headers: dict[str, str] | None = None) -> tuple[int, str]:
    request = urllib.request.Request(
        url, None if body is None else json.dumps(body).encode(), method=method,
        headers={"Content-Type": "application/json", **(headers or {})})
    without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxies.open(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def facts_of_xml(place: str, element: ElementTree.Element) -> Iterator[str]:
    def without_namespace(name: str) -> str:
        return name.rpartition("}")[2]

    place = f"{place} {without_namespace(element.tag)} {element.get('Name', '')}".rstrip()
    for name, value in element.attrib.items():
        yield f"{place} {without_namespace(name)}: {value}"
    for child in element:
        yield from facts_of_xml(place, child)


def facts_of_a_client(origin: str, example: dict[str, Any]) -> Iterator[str]:
    def note(title: str, url: str, headers: dict[str, str] | None = None) -> Any:
        status, text = fetch(url, headers=headers)
        masked = text.replace(origin, "")
        for pattern, word in MASKS.items():
            masked = re.sub(pattern, word, masked)
        # An error's wording is free to change.
        answer = json.loads(masked) if status == 200 else json.loads(masked)["error"]["code"]
        facts.extend([f"{title} status: {status}", *facts_of(title, answer)])
        return json.loads(text).get("d")

    facts: list[str] = []
    source = origin + "/v1/sources/example"
    assert fetch(source, "PUT", example["definition"])[0] == 200
    assert fetch(source + "/records", "POST", example["rows"])[0] == 200
    yield from facts_of_xml("$metadata",
                            ElementTree.fromstring(fetch(origin + SERVICE + "$metadata")[1]))
    yield f"$count: {fetch(origin + SERVICE + 'EntityOfexample/$count')[1]}"
    first = note("init", origin + SERVICE + "EntityOfexample", TRACK_CHANGES)
    delta_link = note("last page", first["__next"])["__delta"]
    assert fetch(source + "/records", "POST", example["changes"])[0] == 200
    note("delta", delta_link)
    for path in example["paths"]:
        note(path, origin + (path if path.startswith("/") else SERVICE + path))
    note("delta after the termination", delta_link)
    yield from facts


def odata_facts(root: Path) -> list[str]:
    example = json.loads((root / "example.json").read_text())
    with gateway() as origin:
        return list(dict.fromkeys(fact.replace(origin, "")
                                  for fact in facts_of_a_client(origin, example)))
