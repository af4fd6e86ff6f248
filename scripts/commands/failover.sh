# shellcheck shell=bash
# failover                    Checks a history across failovers of Patroni, on loopback
need build test failover
build release deltaqd
"$PYTHON" -m pytest -q -s tests/failover/patroni_failover.py
