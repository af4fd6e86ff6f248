# shellcheck shell=bash
# proto-baseline [--break]    Promises what the proto files have gained; --break also drops promises
need build test
"$PYTHON" scripts/proto_contract.py proto --record "$@"
