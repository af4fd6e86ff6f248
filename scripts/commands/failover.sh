# shellcheck shell=bash
# failover                    Checks a history across failovers of Patroni, on loopback
need build test failover
build release deltaqd deltaq
"$PYTHON" -m pytest -q -s tests/e2e/history/patroni_failover.py
