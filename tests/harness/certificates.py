"""A certificate authority for tests of TLS."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import grpc


class Identity(NamedTuple):
    certificate: Path
    key: Path


class Authority:
    """`certificate` is its own. `server` is good for 127.0.0.1 and localhost."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.certificate, self._key = self._make("authority", "-addext", "keyUsage=keyCertSign")
        self.server = self.issue("localhost")

    def issue(self, name):
        return self._make(name, "-CA", self.certificate, "-CAkey", self._key,
                          "-addext", "basicConstraints=CA:FALSE",
                          "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost")

    def config(self, mutual=False):
        """The [tls] table of a server."""
        table = f'[tls]\ncertificate = "{self.server.certificate}"\nkey = "{self.server.key}"\n'
        return table + (f'client_ca = "{self.certificate}"\n' if mutual else "")

    def credentials(self, client=None):
        """For a channel that trusts this authority, and shows the identity `client`, if any."""
        shown = (client.key.read_bytes(), client.certificate.read_bytes()) if client else ()
        return grpc.ssl_channel_credentials(self.certificate.read_bytes(), *shown)

    def _make(self, name, *options):
        made = Identity(self.folder / f"{name}.pem", self.folder / f"{name}.key")
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-noenc", "-days", "2", "-subj", f"/CN={name}", "-out", made.certificate,
             "-keyout", made.key, *options], check=True, capture_output=True)
        return made
