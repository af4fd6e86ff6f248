"""Plain HTTP calls to a server's gateway."""

import base64
import contextlib
import http.client
import json
import urllib.parse
from decimal import Decimal

from harness.waiting import PATIENCE

FIELDS = [{"name": "ID", "type": "int", "key": True},
          {"name": "PLANT", "type": "text(4)", "selection": True},
          {"name": "AMOUNT", "type": "decimal(20,2)", "key_figure": True}]


class Gateway:
    """With a `user`, the token goes by Basic authentication. `tls` is an SSL context."""

    def __init__(self, server, token=None, user=None, tls=None):
        self.address = server.gateway
        self.tls = tls
        self.headers = {}
        if user is not None:
            pair = base64.b64encode(f"{user}:{token}".encode()).decode()
            self.headers["Authorization"] = f"Basic {pair}"
        elif token:
            self.headers["Authorization"] = f"Bearer {token}"

    @property
    def origin(self):
        return f"http{'s' * bool(self.tls)}://{self.address}"

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(self.address, timeout=PATIENCE, context=self.tls)
        return http.client.HTTPConnection(self.address, timeout=PATIENCE)

    def fetch(self, method, path, body=None, headers=None, status=200, **query):
        """Returns the response with its `text` and its `json`. `path` may be one of our links."""
        path = path.removeprefix(self.origin)
        assert path.startswith("/"), path
        if query:
            path += "?&"["?" in path] + urllib.parse.urlencode(query, doseq=True)
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, self.headers | (headers or {}))
            response = connection.getresponse()
            response.text = response.read().decode()
        assert status in (None, response.status), (response.status, response.text)
        is_json = response.headers["Content-Type"].startswith("application/json") and response.text
        response.json = json.loads(response.text, parse_float=Decimal) if is_json else None
        return response

    def define(self, name="orders", process="AIMD", fields=FIELDS, system="", **settings):
        definition = {"process": process, "fields": fields, "keep_state": True, **settings}
        self.fetch("PUT", f"/v1/sources/{urllib.parse.quote(name, safe='')}",
                   json.dumps(definition), system=system)
        return self

    def subscribe(self, name="dwh", sources=("orders",), **query):
        body = json.dumps({"sources": [{"source": source} for source in sources]})
        self.fetch("PUT", f"/v1/subscriptions/{name}", body, **query)
        return self

    def push(self, body, type="application/json", source="orders", headers=None, **options):
        """A list is sent as JSON. Returns the answer's JSON."""
        body = json.dumps(body) if isinstance(body, list) else body
        return self.fetch("POST", f"/v1/sources/{urllib.parse.quote(source, safe='')}/records",
                          body.encode() if isinstance(body, str) else body,
                          {"Content-Type": type, **(headers or {})}, **options).json

    def pull(self, name="dwh", **query):
        """Reads and confirms the next request. Returns its records by DataSource, or None."""
        path = f"/v1/subscriptions/{name}/requests"
        request = self.fetch("POST", path, **query).json["request"]
        if request is None:
            return None
        records = self.fetch("GET", f"{path}/{request['id']}/records", **query).json
        self.fetch("POST", f"{path}/{request['id']}/acknowledge", **query)
        return records


def order(id, amount=1, plant="1000", mode=""):
    return {"RECORDMODE": mode, "ID": id, "PLANT": plant, "AMOUNT": f"{Decimal(amount):.2f}"}
