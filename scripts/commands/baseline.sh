# shellcheck shell=bash
# baseline [--break]          Promises what the gRPC, Python, JSON and OData interfaces have gained
need build test
"$PYTHON" scripts/contracts/check.py proto proto --record "$@"
"$PYTHON" scripts/contracts/check.py python client/python --record "$@"
"$PYTHON" scripts/contracts/check.py http server/http/gateway --record "$@"
build release deltaqd
"$PYTHON" scripts/contracts/check.py odata server/http/odata --record "$@"
# The Python package makes its messages from this file.
protoc -I proto --include_imports --descriptor_set_out=client/python/deltaq/v1.binpb proto/deltaq/v1/*.proto
