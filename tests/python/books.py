"""A source application that keeps its own books, against which targets are judged."""

import collections
import dataclasses
import random
from decimal import Decimal

import deltaq
from deltaq import Field

FIELDS = (Field("ID", "int", key=True), Field("PLANT", "text(4)", selection=True),
          Field("NOTE", "text"), Field("AMOUNT", "decimal(15,2)", key_figure=True),
          Field("PIECES", "int", key_figure=True))


class Books:
    """One DataSource with state. `rows` has what its table must show, by ID."""

    def __init__(self, client, name="orders", seed=0):
        self.client = client
        self.name = name
        self.rows = {}
        self.source = deltaq.DataSource(name, "AIMD", FIELDS, keep_state=True)
        self._random = random.Random(f"{name} {seed}")
        client.apply(self.source)

    def change(self, count=20, keys=30):
        """Pushes random inserts, updates and deletions as one LUW."""
        records = []
        for _ in range(count):
            key = self._random.randrange(keys)
            if key in self.rows and self._random.random() < 0.3:
                records.append({"RECORDMODE": "D", "ID": self.rows.pop(key)["ID"]})
            else:
                self.rows[key] = {field.name: self._value(field) for field in self.source.fields}
                self.rows[key]["ID"] = key
                records.append(dict(self.rows[key]))
        self.client.push(self.name, records)
        return self

    def alter(self, *, add=(), drop=(), rename=None, retype=None, hidden=()):
        """`rename` maps old names to new ones, and `retype` names to (type, conversion)."""
        rename, retype = rename or {}, retype or {}
        fields = [dataclasses.replace(
            field, name=rename.get(field.name, field.name), hidden=field.name in hidden,
            renamed_from=field.name if field.name in rename else "",
            type=retype.get(field.name, [field.type])[0])
            for field in self.source.fields if field.name not in drop]
        self.source = dataclasses.replace(self.source, fields=[*fields, *add])
        self.client.apply(self.source, drop=drop)
        for key, row in self.rows.items():
            converted = {name: retype[name][1](value) for name, value in row.items()
                         if name in retype and value is not None}
            self.rows[key] = {rename.get(name, name): value
                              for name, value in (row | converted).items() if name not in drop
                              } | {field.name: None for field in add}

    def expected(self, kind, where=lambda row: True):
        return self.summary(kind, filter(where, self.rows.values()))

    def found(self, lake, kind):
        return self.summary(kind, lake.rows(self.name))

    def check(self, lake, kind, where=lambda row: True):
        assert self.found(lake, kind) == self.expected(kind, where)

    def summary(self, kind, rows):
        """Each row of a keyed table. Of the others, the sums for each set of characteristics."""
        fields = [field for field in self.source.fields if not field.hidden]
        if kind == "dso":
            return collections.Counter(tuple(row[field.name] for field in fields) for row in rows)
        sums = collections.Counter()
        for row in rows:
            group = tuple(row[field.name] for field in fields if not field.key_figure)
            for field in fields:
                if field.key_figure:
                    sums[group, field.name] += row[field.name] or 0
            sums[group, "rows"] += kind == "dso-sum"
        return {name: total for name, total in sums.items() if total}

    def _value(self, field):
        dice = self._random
        if field.name == "PLANT":
            return dice.choice(["1000", "2000", "0300"])
        if dice.random() < 0.1:
            return None
        if field.type.startswith("decimal"):
            return Decimal(dice.randrange(-10**12, 10**12)).scaleb(-2)
        if field.type.startswith("numc"):
            return f"{dice.randrange(100):04}"
        return dice.randrange(1, 1000) if field.type == "int" else dice.choice(["", "a", "é'\"`"])
