"""What the tests of rules share: a DataSource, a rules file, and the same rules in Python."""

import collections
from decimal import ROUND_HALF_UP, Decimal

from warehouses import ITEM_FIELDS

FIELDS = [*ITEM_FIELDS, {"name": "QTY", "type": "int", "key_figure": True}]
HEADER = "RECORDMODE,ID,PLANT,AMOUNT,QTY"

RULES = """
[items]
where = "plant <> '9999'"

[items.columns]
item = "ID"
plant = "PLANT"
square = { sql = "amount * amount / 7", type = "decimal(15,2)", key_figure = true }
each = { sql = "amount / qty", type = "decimal(15,2)", key_figure = true }
size = { sql = "CASE WHEN abs(amount) > 500 THEN 'large' ELSE 'small' END", type = "text(5)" }

[items.columns.fee]
sql = "CASE WHEN amount > 100 THEN amount * 0.025 ELSE 1 END"
type = "decimal(15,2)"
key_figure = true

[items.checks]
has_pieces = "qty <> 0"
"""


def use_rules(pipeline, text):
    """Writes the file, and returns the flags that name it."""
    (pipeline.deltaq.folder / "rules.toml").write_text(text)
    return "--transform", "rules.toml"


def cents(number):
    return Decimal(number).quantize(Decimal("0.01"), ROUND_HALF_UP)


def by_rules(model):
    """Returns the sums that RULES give for each (item, plant, size), and the keys set aside."""
    sums, set_aside = {}, set()
    for key, (plant, amount, pieces) in model.items():
        if plant in (None, "9999"):
            continue
        if pieces == 0:
            set_aside.add(key)
            continue
        sums[key, plant, "large" if abs(amount) > 500 else "small"] = (
            cents(amount * amount / 7), cents(amount / pieces),
            cents(amount * Decimal("0.025") if amount > 100 else 1))
    return sums, set_aside


def sums_in(warehouse, table, condition="1 = 1"):
    """The same from a table, without the groups that have added up to nothing."""
    sums = collections.defaultdict(lambda: (0, 0, 0))
    for key, plant, size, *figures in warehouse.sql(
            f'SELECT item, plant, size, square, "each", fee FROM "{table}" WHERE {condition}'):
        group = int(key), plant, size
        sums[group] = tuple(a + Decimal(b) for a, b in zip(sums[group], figures))
    return {group: figures for group, figures in sums.items() if any(figures)}


def reasons_in(warehouse, table="items"):
    """The reason for each ID in the errors table."""
    rows = warehouse.sql(f'SELECT "ID", deltaq_reason FROM "{table}_errors"')
    assert len(rows) == len(dict(rows))
    return {int(key): reason for key, reason in rows}


def random_changes(chance, model, size, keys=60):
    """Changes `model`, which maps ID to (PLANT, AMOUNT, QTY), and yields the records."""
    for _ in range(size):
        key = chance.randrange(keys)
        if chance.random() < 0.2:
            model.pop(key, None)
            yield f"D,{key},,,"
        else:
            plant = chance.choice(["1000", "1000", "2000", "2000", "9999", None])
            amount = Decimal(chance.randint(-5000, 5000) * chance.choice([1, 20])) / 100
            model[key] = plant, amount, chance.randint(-2, 4)
            yield f",{key},{plant or ''},{amount},{model[key][2]}"
