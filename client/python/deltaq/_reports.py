"""What `verify` prints, in the forms of the deltaq program."""

from typing import Any

from deltaq.targets import Difference, Verdict, Verification

_LONGEST_VALUE = 80


def as_json(subscription: str, found: Verification) -> dict[str, Any]:
    sources = [{
        "name": verdict.source,
        "rows": {"source": verdict.source_rows, "target": verdict.target_rows},
        "totals": [vars(total) for total in verdict.totals],
        "differing_keys": verdict.differing_keys,
        "differences": [{
            "kind": difference.kind,
            "key": difference.key,
            "fields": [{"field": field, "source": source, "target": target}
                       for field, (source, target) in difference.fields.items()],
        } for difference in verdict.differences],
    } for verdict in found.verdicts]
    return {"subscription": subscription, "position": found.position, "equal": found.equal,
            "repaired": found.repaired, "sources": sources}


def as_text(found: Verification) -> str:
    return "\n\n".join("\n".join(map(_printable, _lines(verdict, found.position)))
                       for verdict in found.verdicts)


def _lines(verdict: Verdict, position: int) -> list[str]:
    rows = [(verdict.source, "SOURCE", "TARGET"),
            ("rows", f"{verdict.source_rows:,}", f"{verdict.target_rows:,}"),
            *((f"{total.field} {total.unit or ''}".rstrip(), total.source, total.target)
              for total in verdict.totals)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    count = verdict.differing_keys
    outcome = f"differs in {count:,} key{'s' * (count > 1)}" if count else "equal"
    return [*(f"{name:{widths[0]}}  {source:>{widths[1]}}  {target:>{widths[2]}}"
              for name, source, target in rows),
            *map(_difference_line, verdict.differences), f"{outcome} at position {position}"]


def _difference_line(difference: Difference) -> str:
    def shown(value: str | None) -> str:
        if value is None:
            return "null"
        return f"'{value[:_LONGEST_VALUE]}{'...' * (len(value) > _LONGEST_VALUE)}'"

    key = ", ".join(f"{field}={'null' if value is None else value}"
                    for field, value in difference.key.items())
    return f"{difference.kind:8}{key}" + "".join(
        f"; {field} is {shown(target)}, not {shown(source)}"
        for field, (source, target) in difference.fields.items())


def _printable(line: str) -> str:
    """Keeps a value from acting on the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
