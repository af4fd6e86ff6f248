"""Holds an interface to what earlier releases promised.

A contract is a list of facts, one a line, about everything that a client's code or bytes depend
on. A change is compatible if every fact of the baseline still holds. A fact that is missing from
the baseline fails the check too, because nothing would guard it after its release.
"""

import argparse
import sys
from pathlib import Path

from http_facts import http_facts
from odata_facts import odata_facts
from proto_facts import proto_facts
from python_facts import python_facts

INTERFACES = {"proto": proto_facts, "python": python_facts, "http": http_facts,
              "odata": odata_facts}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interface", choices=INTERFACES)
    parser.add_argument("root", type=Path, help="the folder of baseline.txt and the interface")
    parser.add_argument("--record", action="store_true", help="add what is new to the baseline")
    parser.add_argument("--break", dest="breaking", action="store_true",
                        help="accept an incompatible change")
    arguments = parser.parse_args()

    baseline = arguments.root / "baseline.txt"
    facts = INTERFACES[arguments.interface](arguments.root)
    promised = set(baseline.read_text().splitlines())
    broken = sorted(promised - set(facts))
    if broken and not arguments.breaking:
        print(f"Incompatible change in {arguments.root}. Clients rely on:", *broken, sep="\n  ",
              file=sys.stderr)
        return 1
    if arguments.record:
        baseline.write_text("".join(f"{fact}\n" for fact in facts))
    elif added := [fact for fact in facts if fact not in promised]:
        print("The baseline lacks these additions. Record them with ./dev baseline:", *added,
              sep="\n  ", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
