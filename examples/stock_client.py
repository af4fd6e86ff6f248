"""Pushes, pulls and acknowledges with nothing but stubs generated from the proto files.

It is the pattern for any language that has gRPC. On Debian, with python3-grpcio,
python3-protobuf and protobuf-compiler-grpc:

    mkdir stubs
    protoc -I proto --python_out=stubs --grpc_out=stubs \\
        --plugin=protoc-gen-grpc=/usr/bin/grpc_python_plugin proto/deltaq/v1/*.proto
    deltaq source apply examples/orders.toml
    deltaq subscribe dwh orders
    PYTHONPATH=stubs python3 examples/stock_client.py [HOST:PORT]
"""

import sys
import time
import uuid
from typing import Any

import grpc
from deltaq.v1 import consumer_pb2, consumer_pb2_grpc, producer_pb2, producer_pb2_grpc
from deltaq.v1.records_pb2 import Records, Row, Rows


def call(method: Any, request: Any) -> Any:
    """Retries for half a minute. UNAVAILABLE is the only code that invites a retry."""
    for _ in range(30):
        try:
            return method(request)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(1)
    return method(request)


def push(channel: grpc.Channel) -> None:
    rows = Rows(
        fields=["VBELN", "WERKS", "ERDAT", "NETWR"],
        rows=[Row(mode="N", values=["4712", "2000", "2026-03-02", "19.90"]),
              Row(mode="N", values=["4713", "1000", "2026-03-02", "120.00"])])
    # The name makes a retry safe: the server stores the LUW once.
    luw = producer_pb2.Luw(name="orders-2026-03-02", records=[Records(source="orders", rows=rows)])
    receipt = call(producer_pb2_grpc.ProducerStub(channel).Push, producer_pb2.PushRequest(luw=luw))
    print(f"pushed LUW {receipt.position}")


def pull(channel: grpc.Channel) -> None:
    consumer = consumer_pb2_grpc.ConsumerStub(channel)
    # Without a mode: an init the first time, then deltas, and a repeat after a failure.
    opened = call(consumer.Open,
                  consumer_pb2.OpenRequest(subscription="dwh", call_id=uuid.uuid4().hex))
    if not opened.HasField("request"):
        print("nothing new")
        return
    request = {"subscription": "dwh", "request": opened.request.id,
               "attempt": opened.request.attempt}
    for package in consumer.Read(consumer_pb2.ReadRequest(**request)):
        rows = package.records.rows
        for row in rows.rows:
            print(repr(row.mode), dict(zip(rows.fields, row.values)))
    confirmed = call(consumer.Acknowledge, consumer_pb2.AcknowledgeRequest(**request))
    print(f"confirmed through LUW {confirmed.pointer}")


def main() -> None:
    server = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7407"
    with grpc.insecure_channel(server, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            push(channel)
            pull(channel)
        except grpc.RpcError as error:
            sys.exit(error.details())


if __name__ == "__main__":
    main()
