"""Stock Python stubs, generated from the proto files when this module is imported.

`pb` has every message and enum value: `pb.PushRequest`, `pb.REQUEST_MODE_INIT`.
"""

import importlib
import shutil
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import grpc
import pytest

from harness.paths import ROOT

_folder = tempfile.TemporaryDirectory(prefix="deltaq-stubs-")
_protos = sorted((ROOT / "proto" / "deltaq" / "v1").glob("*.proto"))

# For the PYTHONPATH of programs that import deltaq.v1 themselves.
STUBS = _folder.name

subprocess.run(
    ["protoc", "-I", ROOT / "proto", f"--python_out={STUBS}", f"--grpc_out={STUBS}",
     f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}", *_protos],
    check=True)
sys.path.insert(0, STUBS)

_modules = [importlib.import_module(f"deltaq.v1.{proto.stem}_pb2") for proto in _protos]
pb = SimpleNamespace(**{name: value for module in _modules for name, value in vars(module).items()})

# The descriptors of the three services.
SERVICES = [service for module in _modules
            for service in module.DESCRIPTOR.services_by_name.values()]


class Stubs:
    """The three services on one channel. Without `credentials`, it is not encrypted."""

    def __init__(self, address, credentials=None, options=(), compression=None):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), *options]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options, compression)
        else:
            self.channel = grpc.insecure_channel(address, options, compression)
        self.producer = self._stub("Producer")
        self.consumer = self._stub("Consumer")
        self.admin = self._stub("Admin")

    def _stub(self, service):
        module = importlib.import_module(f"deltaq.v1.{service.lower()}_pb2_grpc")
        return getattr(module, f"{service}Stub")(self.channel)


def bearer(token):
    """The `metadata` of a call that presents a token."""
    return [("authorization", f"Bearer {token}")]


def reason_of(error):
    """The reason of a failed call, such as INVALID_RECORD. None if gRPC itself refused it."""
    return dict(error.trailing_metadata()).get("deltaq-reason")


def refusal(reason, call, *args, **kwargs):
    """Expects the call to fail for `reason`, and returns the `pb.Error` that it carried."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **kwargs)
    assert reason_of(caught.value) == reason, caught.value
    return pb.Error.FromString(dict(caught.value.trailing_metadata())["deltaq-error-bin"])
