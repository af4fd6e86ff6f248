"""Measures deltaq beside Redis Streams, a PostgreSQL queue table and NATS JetStream."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from bench import report, works
from harness.paths import ROOT

WORKS = {work.__name__: work for work in works.COMPARED + works.FURTHER + works.LONG}
PAGE = ROOT / "docs" / "performance.md"
START, END = "<!-- results -->\n", "<!-- end of results -->"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK",
                        help=f"any of {', '.join(WORKS)}; by default all but the last five")
    parser.add_argument("--quick", action="store_true",
                        help="only the comparisons, once, at a fifth of their size")
    parser.add_argument("--scale", type=float, help="multiplies every count")
    parser.add_argument("--runs", type=int, help="how many runs make a median (default 3)")
    parser.add_argument("--json", metavar="FILE", type=Path, help="writes ratios and figures")
    parser.add_argument("--publish", action="store_true",
                        help="rewrites these works' figures in docs/performance.md and the README")
    args = parser.parse_args()
    args.scale = args.scale or (0.2 if args.quick else 1)
    args.runs = args.runs or (1 if args.quick else 3)
    if unknown := set(args.works) - set(WORKS):
        parser.error(f"no such work: {', '.join(sorted(unknown))}")
    if args.publish and (args.scale != 1 or args.runs < 3):
        parser.error("--publish takes only medians of three or more runs at full size")
    default = works.COMPARED if args.quick else works.COMPARED + works.FURTHER
    args.works = [WORKS[name] for name in args.works] or default
    return args


def measure(work, scale, runs):
    """Returns the work's medians. Its systems take turns, so that drift hits all alike."""
    samples = defaultdict(list)
    for run in range(1 if work in works.LONG else runs):
        for figure, system, value in work(lambda count: max(1, round(count * scale))):
            print(f"{work.__name__} {run + 1}: {figure}", *filter(None, [system]),
                  report.short(value), sep="  ", file=sys.stderr)
            samples[figure, system].append(value)
    figures = {}
    for (figure, system), values in samples.items():
        median = float(f"{statistics.median(values):.4g}")
        figures[figure] = figures.get(figure, {}) | {system: median} if system else median
    return figures


def merged(results):
    return {figure: value for name in WORKS for figure, value in results.get(name, {}).items()}


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    peers = subprocess.check_output(
        ["dpkg-query", "-W", "-f", "${Package} ${source:Upstream-Version}\n",
         "nats-server", "postgresql-15", "redis-server"], text=True)
    return (f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else os.uname().machine}) "
            f"and {memory:.0f} GiB for clients and servers together, with Debian's "
            f"{', '.join(peers.splitlines())}.")


def replace_results(page, text):
    before, rest = page.read_text().split(START)
    page.write_text(f"{before}{START}\n{text}\n{rest[rest.index(END):]}")


def publish(results):
    """Keeps the figures of works that did not run, if they come from the same machine."""
    record = PAGE.with_suffix(".json")
    machine = describe_machine()
    earlier = json.loads(record.read_text()) if record.exists() else {}
    if earlier.get("machine") == machine:
        results = earlier["works"] | results
    record.write_text(
        json.dumps({"machine": machine, "works": results}, indent=1, ensure_ascii=False) + "\n")

    figures = merged(results)
    PAGE.with_suffix(".svg").write_text(report.chart(figures))
    replace_results(PAGE, "![The first table as bars](performance.svg)\n\n"
                          f"{report.markdown(figures)}\nMeasured on {machine}\n")
    replace_results(ROOT / "README.md", report.readme_table(figures))


def main():
    args = parse_arguments()
    results = {}
    for work in args.works:
        results[work.__name__] = measure(work, args.scale, args.runs)
        if args.publish:
            publish(results)
    figures = merged(results)
    print(report.markdown(figures), end="")
    if args.json:
        args.json.write_text(json.dumps({"ratios": report.ratios(figures), "figures": figures},
                                        indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
