"""Turns figures into ratios, tables and a chart.

`figures` maps a figure to its value, or, for one of ROWS, to its values by system.
"""

from collections import namedtuple

SYSTEMS = {
    "deltaq": "deltaq",
    "deltaq_postgresql": "deltaq on PostgreSQL",
    "python": "deltaq from Python",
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
    "wake": "From a push to a waiting consumer, p50, µs",
    "state": "Inserts and updates with state, records/s",
    "state_inserts": "Those inserts alone, records/s",
    "state_updates": "Those updates alone, records/s",
    "state_large": "Updates of a state beyond memory, records/s",
    "csv": "A CSV file into the queue, records/s",
    "load": "Load of a psa, against bare COPY, records/s",
    "load_dso": "Load of a dso, against COPY with a key, records/s",
    "disk": "On disk, bytes a record",
    "disk_rewritten": "The same once Redis rewrites its log, bytes",
    "replicate": "Catching up with pgbench, transactions/s",
    "initial_copy": "First copy of 2M rows, rows/s",
    "python_push": "Python and C++: 4 × 1,000 records, records/s",
    "python_frames": "Python and C++: 1 × 100,000 records, records/s",
    "python_drain": "Python and C++: drain, records/s",
    "cluster_push": "PostgreSQL store: 4 × 1,000 records, records/s",
    "cluster_drain": "PostgreSQL store: drain, records/s",
    "cluster_small_push": "PostgreSQL store: 64 × 1 record, records/s",
}
LESS_IS_BETTER = {"latency", "wake", "disk", "disk_rewritten"}

# These have their seconds and their MB at the usual size, and at ten times that.
SCALED = {
    "luw_sources": "20 LUWs, each for 300 DataSources",
    "load_tables": "An init of 400 tables into SQLite",
    "row_size": "One LUW deletes 1,000 rows of 100 KB",
    "readers": "25 readers at once, of 100,000 records each",
    "uploads": "20 uploads at once, of 100,000 records each",
    "selections": "1M records through 1,000 ranges",
}

# Our figure in `row`, over that of the best of `peers`.
Ratio = namedtuple("Ratio", "row peers ours", defaults=["deltaq"])
SYNCED = ("redis", "postgresql")
RATIOS = {
    "push": Ratio("push", SYNCED),
    "push_blob": Ratio("push", ["redis_blob"]),
    "drain": Ratio("drain", SYNCED),
    "drain_blob": Ratio("drain", ["redis_blob"]),
    "small_push": Ratio("small_push", ["redis"]),
    "small_drain": Ratio("small_drain", ["redis"]),
    "latency": Ratio("latency", SYNCED),
    "wake": Ratio("wake", ["redis"]),
    "state": Ratio("state", ["postgresql"]),
    "state_large": Ratio("state_large", ["postgresql"]),
    "csv": Ratio("csv", ["postgresql"]),
    "load": Ratio("load", ["postgresql"]),
    "load_dso": Ratio("load_dso", ["postgresql"]),
    "disk": Ratio("disk", [*SYNCED, "redis_blob", "nats"]),
    "disk_rewritten": Ratio("disk_rewritten", ["redis", "redis_blob"]),
    "replicate": Ratio("replicate", ["logical_replication"]),
    "initial_copy": Ratio("initial_copy", ["logical_replication"]),
    "python_push": Ratio("python_push", ["deltaq"], "python"),
    "python_frames": Ratio("python_frames", ["deltaq"], "python"),
    "python_drain": Ratio("python_drain", ["deltaq"], "python"),
    "cluster": Ratio("cluster_push", ["postgresql"], "deltaq_postgresql"),
    "cluster_state": Ratio("state", ["postgresql"], "deltaq_postgresql"),
}
# The README shows these, and every comparison that deltaq loses.
HEADLINES = ("push", "push_blob", "drain", "state", "state_large", "csv", "small_push")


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
    return [f"`{name}`", f"{value:.2f}×", SYSTEMS[best_peer(figures, ratio)],
            "less" if ratio.row in LESS_IS_BETTER else "more"]


def readme_table(figures):
    def row(name, value):
        ratio = RATIOS[name]
        values, peer = figures[ratio.row], best_peer(figures, ratio)
        return [ROWS[ratio.row], short(values[ratio.ours]), short(values[peer]), SYSTEMS[peer],
                f"{value:.2g}×" if value < 10 else f"{value:.0f}×"]

    def is_lost(name, value):
        return value > 1 if RATIOS[name].row in LESS_IS_BETTER else value < 1

    return table(["Work", "deltaq", "Peer", "Which is", "Ratio"],
                 [row(name, value) for name, value in ratios(figures).items()
                  if name in HEADLINES or (is_lost(name, value) and RATIOS[name].ours != "python")])


def markdown(figures):
    rows = [row for row in ROWS if row in figures]
    systems = [name for name in SYSTEMS if any(name in figures[row] for row in rows)]
    tables = [
        table(["Work", *(SYSTEMS[name] for name in systems)],
              [[ROWS[row], *(short(figures[row][name]) if name in figures[row] else ""
                             for name in systems)] for row in rows]),
        table(["Ratio", "Measured", "Against", "Better is"],
              [ratio_row(figures, name, value) for name, value in ratios(figures).items()]),
        table(["Further measurement", "Result"],
              [[figure, short(value)] for figure, value in figures.items()
               if figure not in ROWS | SCALED]),
        table(["Scaling", "Seconds", "At ten times the size", "Server's peak, MB", "At ten times"],
              [[title, *(short(figures[name][f"{size} {unit}"]) for unit in ("seconds", "MB")
                         for size in ("usual", "tenfold"))]
               for name, title in SCALED.items() if name in figures]),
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
