"""Plain HTTP calls to a server's monitor."""

import contextlib
import http.client
import json

from harness.waiting import PATIENCE


def fetch(server, path, method="GET", body=None, headers=None):
    """Returns the response, with its body as `text`."""
    connection = http.client.HTTPConnection(server.http_address, timeout=PATIENCE)
    with contextlib.closing(connection):
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def call(server, method, **request):
    return fetch(server, f"/api/{method}", "POST", json.dumps(request))


def metrics(server):
    """Each sample's value, by its name and labels as they are written."""
    response = fetch(server, "/metrics")
    assert response.status == 200, response.text
    samples = (line.rsplit(" ", 1) for line in response.text.splitlines() if line[0] != "#")
    return {name: float(value) for name, value in samples}
