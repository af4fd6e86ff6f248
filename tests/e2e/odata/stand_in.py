"""A stand-in for an ODP service on loopback, and the model of the source behind it."""

import base64
import gzip
import json
import re
import ssl
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

ROOT = "/sap/opu/odata/sap/ZORDERS_SRV/"
SET = "EntityOfORDERS"
USER, PASSWORD = "etl", "s3cret:/@"

PROPERTIES = """
<Property Name="ID" Type="Edm.Int32" sap:label="Order" sap:aggregation-role="dimension"/>
<Property Name="NAME" Type="Edm.String" MaxLength="20" sap:aggregation-role="dimension"/>
<Property Name="AMOUNT" Type="Edm.Decimal" Precision="15" Scale="2"
          sap:aggregation-role="measure"/>"""

EDMX = """<?xml version="1.0" encoding="utf-8"?>
<edmx:Edmx Version="1.0" xmlns:edmx="http://schemas.microsoft.com/ado/2007/06/edmx"
  xmlns:m="http://schemas.microsoft.com/ado/2007/08/dataservices/metadata"
  xmlns:sap="http://www.sap.com/Protocols/SAPData">
<edmx:DataServices m:DataServiceVersion="2.0">
<Schema Namespace="ZORDERS_SRV" xmlns="http://schemas.microsoft.com/ado/2008/09/edm">
<EntityType Name="Order" sap:label="Sales orders"><Key>{key}</Key>{properties}
<Property Name="ODQ_CHANGEMODE" Type="Edm.String" MaxLength="1"/>
<Property Name="ODQ_ENTITYCNTR" Type="Edm.Decimal" Precision="37" Scale="0"/>
</EntityType>
<EntityContainer Name="Entities">
<EntitySet Name="EntityOfORDERS" EntityType="ZORDERS_SRV.Order" sap:change-tracking="{tracks}"/>
</EntityContainer></Schema></edmx:DataServices></edmx:Edmx>"""


class Request(NamedTuple):
    target: str
    headers: dict


class Reply(NamedTuple):
    status: int
    body: object = b""
    headers: dict = {}


def error(status, text):
    return Reply(status, {"error": {"code": "ODQ/1", "message": {"lang": "en", "value": text}}})


class StandIn:
    """`rows` is the source: ID -> (NAME, AMOUNT). The other attributes switch oddities on.

    `images` is "full", "after" or "additive". `intercept(request)` may return a Reply, which is
    sent in place of the usual one.
    """

    def __init__(self, identity=None):
        self.rows = {}
        self.images = "full"
        self.key = ["ID"]
        self.properties = PROPERTIES
        # Members that every entity has besides, or in place of, its own.
        self.extra = {}
        self.tracks_changes = True
        self.sends_delta_link = True
        self.empty_delta_keeps_token = False
        self.relative_links = False
        # A token that is presented again gives the same changes, and no later ones.
        self.repeats_deltas = False
        self._deltas = {}
        self.intercept = lambda request: None
        self.requests = []
        self.subscribed = False
        self.inits = 0
        self._changes = []
        self._tokens = {}
        self._token_count = 0
        self._extractions = []
        self.lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self._server.handle_error = lambda *_: None
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.certificate, identity.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.host = f"127.0.0.1:{self._server.server_port}"
        scheme = "https" if identity else "http"
        self.origin = f"{scheme}://{self.host}"
        self.url = f"odata:{scheme}://{USER}@{self.host}{ROOT}{SET}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def put(self, key, name, amount):
        self._change(key, (name, Decimal(amount)))

    def delete(self, key):
        self._change(key, None)

    def content(self):
        return sorted((key, name, amount) for key, (name, amount) in self.rows.items())

    def expire_tokens(self):
        self._tokens.clear()

    def new_token(self):
        """Issues a token at the present moment, as a request of any reader does."""
        self._token_count += 1
        token = f"D20260301120000_{self._token_count:09}"
        self._tokens[token] = len(self._changes)
        return token

    def _change(self, key, row):
        with self.lock:
            self._changes.append((key, self.rows.pop(key, None), row))
            if row:
                self.rows[key] = row

    def _entity(self, key, row, mode, counter, sign=1):
        return {"__metadata": {"type": "ZORDERS_SRV.Order"}, "ID": key, "NAME": row[0],
                "AMOUNT": str(sign * row[1]), "ODQ_CHANGEMODE": mode,
                "ODQ_ENTITYCNTR": str(counter), **self.extra}

    def _images_of(self, key, old, new):
        if self.images == "additive":
            difference = (new[1] if new else 0) - (old[1] if old else 0)
            return [self._entity(key, ((new or old)[0], difference), "U", 0)]
        if not old:
            return [self._entity(key, new, "C", 1)]
        full = self.images == "full"
        if not new:
            return [self._entity(key, old if full else ("", Decimal(0)), "D", -1, -1)]
        return [self._entity(key, old, "U", -1, -1)] * full + [self._entity(key, new, "U", 1)]

    def _link(self, query):
        return ("" if self.relative_links else self.origin + ROOT) + f"{SET}?{query}"

    def _page(self, number, start, headers=None):
        entities, size, token = self._extractions[number]
        content = {"results": entities[start:start + size]}
        if start + size < len(entities):
            content["__next"] = self._link(f"$skiptoken={number}%2C{start + size}&x=a%20b+'c'")
        elif token and self.sends_delta_link:
            content["__delta"] = self._link(f"!deltatoken='{token}'")
        return Reply(200, {"d": content}, headers or {})

    def _extract(self, request, entities, token, headers=None):
        size = int(re.search(r"odata.maxpagesize=(\d+)", request.headers["Prefer"])[1])
        self._extractions.append((entities, size, token))
        return self._page(len(self._extractions) - 1, 0, headers)

    def _delta(self, request, token):
        if token not in self._tokens:
            return error(410, "Delta token has expired")
        if self.repeats_deltas and token in self._deltas:
            return self._extract(request, *self._deltas[token])
        entities = [entity for change in self._changes[self._tokens[token]:]
                    for entity in self._images_of(*change)]
        if self.empty_delta_keeps_token and not entities:
            return self._extract(request, [], token)
        self._deltas[token] = entities, self.new_token()
        return self._extract(request, *self._deltas[token])

    def _whole(self, request):
        if "odata.track-changes" not in request.headers["Prefer"] or not self.tracks_changes:
            return self._extract(
                request, [self._entity(key, row, "", 0) for key, row in self.rows.items()], None)
        self.subscribed = True
        self.inits += 1
        self._tokens.clear()
        return self._extract(
            request, [self._entity(key, row, "C", 1) for key, row in self.rows.items()],
            self.new_token(), {"Preference-Applied": "odata.track-changes"})

    def answer(self, request):
        self.requests.append(request)
        expected = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if request.headers.get("Authorization") != expected:
            return error(401, "The token is not valid")
        if reply := self.intercept(request):
            return reply
        with self.lock:
            return self.usual_answer(request)

    def usual_answer(self, request):
        parts = urlsplit(request.target)
        resource, query = unquote(parts.path).removeprefix(ROOT), dict(parse_qsl(parts.query))
        if resource == "$metadata":
            return Reply(200, EDMX.format(
                key="".join(f'<PropertyRef Name="{name}"/>' for name in self.key),
                properties=self.properties, tracks=str(self.tracks_changes).lower()).encode())
        if resource == f"SubscribedTo{SET}":
            return Reply(200, {"d": {resource: {"SubscribedFlag": self.subscribed}}})
        if resource == f"TerminateDeltasFor{SET}":
            self.subscribed = False
            self._tokens.clear()
            return Reply(200, {"d": {resource: {"ResultFlag": True}}})
        if resource == f"DeltaLinksOf{SET}":
            return Reply(200, {"d": {"results": [{"DeltaToken": each} for each in self._tokens]}})
        if match := re.fullmatch(rf"DeltaLinksOf{SET}\('(.*)'\)/ChangesAfter", resource):
            return self._delta(request, match[1])
        if resource != SET:
            return error(404, "No such resource")
        if "$skiptoken" in query:
            return self._page(*map(int, query["$skiptoken"].split(",")))
        if "!deltatoken" in query:
            return self._delta(request, query["!deltatoken"].strip("'"))
        return self._whole(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        status, body, headers = self.server.stand_in.answer(Request(self.path, dict(self.headers)))
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        if "gzip" in self.headers.get("Accept-Encoding", "") and "Content-Encoding" not in headers:
            body, headers = gzip.compress(body), {"Content-Encoding": "gzip", **headers}
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = "Content-Length" in headers

    def log_message(self, *_):
        pass
