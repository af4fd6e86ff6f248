"""Definitions from $metadata, and values as OData spells them."""

import csv
import io
import tomllib

from readers import Job, service_fixture  # noqa: F401
from stand_in import PROPERTIES, Reply

# Name, attributes, field type, value in JSON, value in the queue.
COLUMNS = [
    ("BIG", 'Type="Edm.Int64"', "int", "9223372036854775807", "9223372036854775807"),
    ("WIDE", 'Type="Edm.Decimal" Precision="38" Scale="9"', "decimal(38,9)",
     "12345678901234567890123456789.123456789", "12345678901234567890123456789.123456789"),
    ("MINUS", 'Type="Edm.Decimal" Precision="5" Scale="2"', "decimal(5,2)", "5.10-", "-5.10"),
    ("POWER", 'Type="Edm.Decimal" Precision="5"', "decimal(5,0)", "1.5E+3", "1500"),
    ("RATIO", 'Type="Edm.Double"', "float", "2.5000000000000000E-01", "0.25"),
    ("ITEM", 'Type="Edm.String" MaxLength="6" sap:display-format="NonNegative"', "numc(6)", "10",
     "000010"),
    ("NOTE", 'Type="Edm.String" MaxLength="Max"', "text", "/Date(0)/", "/Date(0)/"),
    ("DAY", 'Type="Edm.DateTime" sap:display-format="Date"', "date", "/Date(-86400000)/",
     "1969-12-31"),
    ("NEVER", 'Type="Edm.DateTime" sap:display-format="Date"', "date", None, ""),
    ("CLOCK", 'Type="Edm.DateTime"', "datetime(7)", "/Date(1772363533000)/", "2026-03-01T11:12:13"),
    ("AT", 'Type="Edm.DateTimeOffset"', "timestamp", "/Date(1772363533123+0060)/",
     "2026-03-01T10:12:13.123Z"),
    ("TIME", 'Type="Edm.Time"', "time", "PT11H2M", "11:02:00"),
    ("FLAG", 'Type="Edm.Boolean"', "bool", True, "true"),
    ("RAW", 'Type="Edm.Binary"', "bytes", "AP8=", "00ff"),
]


def offer_all_types(service):
    service.properties = PROPERTIES + "".join(
        f'<Property Name="{name}" {attributes}/>' for name, attributes, *_ in COLUMNS)
    service.extra = {name: value for name, _, _, value, _ in COLUMNS}


def infer(deltaq, service, *flags, **options):
    return deltaq("source", "infer", service.url, "--name", "orders", *flags, **options)


def test_a_definition_has_the_types_key_figures_and_labels_of_the_metadata(deltaq, service):
    offer_all_types(service)
    service.properties = service.properties.replace('"measure"', '"measure" sap:unit="NAME"')
    service.properties += '<Property Name="ADDRESS" Type="ZORDERS_SRV.Address"/>'
    done = infer(deltaq, service)
    definition = tomllib.loads(done.stdout)
    assert (definition["description"], definition["process"]) == ("Sales orders", "AIMD")
    assert definition["fields"] == [
        {"name": "ID", "type": "int", "key": True, "description": "Order"},
        {"name": "NAME", "type": "text(20)"},
        {"name": "AMOUNT", "type": "decimal(15,2)", "key_figure": True, "unit": "NAME"},
        *({"name": name, "type": type} for name, _, type, *_ in COLUMNS)]
    assert "ADDRESS is left out" in done.stderr and service.inits == 0


def test_a_key_of_all_properties_must_be_replaced(deltaq, service):
    service.key = ["ID", "NAME", "AMOUNT", "ODQ_CHANGEMODE", "ODQ_ENTITYCNTR"]
    assert "Name its key with --key" in infer(deltaq, service, status=1).stderr
    fields = tomllib.loads(infer(deltaq, service, "--key", "ID").stdout)["fields"]
    assert [field["name"] for field in fields if field.get("key")] == ["ID"]


def test_metadata_that_lacks_the_set_is_refused(deltaq, service):
    service.url += "2"
    assert "has no entity set EntityOfORDERS2" in infer(deltaq, service, status=1).stderr
    service.intercept = lambda request: Reply(200, b"<edmx:Edmx>")
    assert "is not XML" in infer(deltaq, service, status=1).stderr


def test_a_value_arrives_exactly_or_is_refused(deltaq, service):
    offer_all_types(service)
    definition = infer(deltaq, service).stdout
    job = Job(deltaq, service.url, fields=definition[definition.index("fields"):])
    good = service.extra
    for name, value in [("MINUS", "1.005"), ("MINUS", "1,000"), ("BIG", "9223372036854775808"),
                        ("DAY", "/Date(1)/"), ("AT", "/Date(99999999999999999)/"),
                        ("TIME", "PT1H2M3.5S"), ("RAW", "*"), ("NOTE", {"a": 1})]:
        service.extra = good | {name: value}
        assert f"EntityOfORDERS, row 1: {name}: " in job.fails()
    service.extra = {}
    assert "it has no property BIG" in job.fails()
    service.extra = good
    job.run()
    rows = list(csv.DictReader(io.StringIO(deltaq("pull", "dwh").stdout)))
    assert len(rows) == 5
    assert {name: rows[0][name] for name in good} == {name: text for name, *_, text in COLUMNS}
