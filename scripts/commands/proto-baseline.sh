# shellcheck shell=bash
# proto-baseline [--break]    Promises what the proto files have gained; --break also drops promises
need build test
"$PYTHON" scripts/proto_contract.py proto --record "$@"
# The Python package makes its messages from this file.
protoc -I proto --include_imports --descriptor_set_out=client/python/deltaq/v1.binpb proto/deltaq/v1/*.proto
