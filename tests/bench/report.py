"""Turns figures into ratios, tables and a chart.

`figures` maps a figure to its value, or, for one of ROWS, to its values by system.
"""

from collections import namedtuple

SYSTEMS = {
    "deltaq": "deltaq",
    "deltaq_postgresql": "deltaq on PostgreSQL",
    "redis": "Redis Streams",
    "redis_blob": "Redis, blobs",
    "postgresql": "PostgreSQL",
    "nats": "NATS, unsynced",
    "logical_replication": "Logical replication",
}

ROWS = {
    "push": "4 producers × 1,000 records, records/s",
    "drain": "Drain of that backlog, records/s",
    "small_push": "64 threads × 1 record, records/s",
    "small_drain": "Drain of the small LUWs, records/s",
    "latency": "1 producer × 1 record, p50, µs",
    "state": "Inserts and updates with state, records/s",
    "load": "Load of a psa, against bare COPY, records/s",
    "disk": "On disk, bytes a record",
    "replicate": "Catching up with pgbench, transactions/s",
    "initial_copy": "First copy of 2M rows, rows/s",
    "cluster_push": "PostgreSQL store: 4 × 1,000 records, records/s",
    "cluster_drain": "PostgreSQL store: drain, records/s",
    "cluster_small_push": "PostgreSQL store: 64 × 1 record, records/s",
}
LESS_IS_BETTER = {"latency", "disk"}

# Our figure in `row`, over that of the best of `peers`.
Ratio = namedtuple("Ratio", "row peers target ours", defaults=["deltaq"])
SYNCED = ("redis", "postgresql")
RATIOS = {
    "push": Ratio("push", SYNCED, 10),
    "push_blob": Ratio("push", ["redis_blob"], 1.5),
    "drain": Ratio("drain", SYNCED, 5),
    "small_push": Ratio("small_push", ["redis"], 1),
    "small_drain": Ratio("small_drain", ["redis"], 2),
    "latency": Ratio("latency", SYNCED, 1.5),
    "state": Ratio("state", ["postgresql"], 2),
    "load": Ratio("load", ["postgresql"], 0.7),
    "disk": Ratio("disk", [*SYNCED, "redis_blob", "nats"], 0.25),
    "replicate": Ratio("replicate", ["logical_replication"], 1.5),
    "initial_copy": Ratio("initial_copy", ["logical_replication"], 0.7),
    "cluster": Ratio("cluster_push", ["postgresql"], 3, "deltaq_postgresql"),
}


def best_peer(figures, ratio):
    return (min if ratio.row in LESS_IS_BETTER else max)(ratio.peers, key=figures[ratio.row].get)


def ratios(figures):
    return {name: figures[each.row][each.ours] / figures[each.row][best_peer(figures, each)]
            for name, each in RATIOS.items() if each.row in figures}


def short(value):
    """Three significant digits."""
    value = float(f"{value:.3g}")
    for factor, suffix in (1e6, "M"), (1e3, "k"):
        if value >= 10 * factor or value >= factor == 1e6:
            return f"{value / factor:g}{suffix}"
    return f"{value:,g}"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if rows else ""


def ratio_row(figures, name, value):
    ratio = RATIOS[name]
    at_most = ratio.row in LESS_IS_BETTER
    met = value <= ratio.target if at_most else value >= ratio.target
    return [f"`{name}`", f"{value:.2f}×", SYSTEMS[best_peer(figures, ratio)],
            f"at {'most' if at_most else 'least'} {ratio.target}×", "yes" if met else "**no**"]


def markdown(figures):
    rows = [row for row in ROWS if row in figures]
    systems = [name for name in SYSTEMS if any(name in figures[row] for row in rows)]
    tables = [
        table(["Work", *(SYSTEMS[name] for name in systems)],
              [[ROWS[row], *(short(figures[row][name]) if name in figures[row] else ""
                             for name in systems)] for row in rows]),
        table(["Ratio", "Measured", "Against", "Target", "Met"],
              [ratio_row(figures, name, value) for name, value in ratios(figures).items()]),
        table(["Further measurement", "Result"],
              [[figure, short(value)] for figure, value in figures.items() if figure not in ROWS]),
    ]
    return "\n".join(filter(None, tables))


def panel(row, values, left, top):
    """One row's bars, from zero, on a scale of their own."""
    note = " (less is better)" if row in LESS_IS_BETTER else ""
    yield f'<text x="{left}" y="{top}" font-weight="bold">{ROWS[row]}{note}</text>'
    for index, name in enumerate(name for name in SYSTEMS if name in values):
        y = top + 22 + 20 * index
        width = 220 * values[name] / max(values.values())
        colour = "#1f6feb" if name == "deltaq" else "#9aa4af"
        yield (f'<text x="{left + 110}" y="{y}" text-anchor="end">{SYSTEMS[name]}</text>'
               f'<rect x="{left + 118}" y="{y - 12}" width="{width:.1f}" height="15" '
               f'fill="{colour}"/><text x="{left + 124 + width:.1f}" y="{y}">'
               f'{short(values[name])}</text>')


def chart(figures):
    rows = [row for row in ROWS if "deltaq" in figures.get(row, ())]
    height = 20 + 145 * ((len(rows) + 1) // 2)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="840" height="{height}" role="img" '
             'font-family="sans-serif" font-size="13" fill="#1f2328">',
             "<title>deltaq and its peers on the same work</title>",
             '<rect width="100%" height="100%" fill="white"/>']
    for index, row in enumerate(rows):
        parts += panel(row, figures[row], 16 + 420 * (index % 2), 28 + 145 * (index // 2))
    return "\n".join([*parts, "</svg>\n"])
