"""JSON arrays, and objects and arrays as values."""

import gzip
import json
import tomllib

from arrivals import CSV, RECORDS, Target
from harness.orders import rows_of

OBJECTS = [{"DOC": 4711, "NAME": "Müller", "DAY": "2026-03-01", "AMOUNT": 1234.5},
           {"AMOUNT": "-7", "DAY": None, "NAME": "A B", "DOC": "004712"}]
JSON_FIELDS = ('{ name = "ID", type = "int" }, '
               '{ name = "V", type = "text", native_type = "postgresql:json" }')


def test_an_array_gives_the_same_records_however_it_is_laid_out(sales):
    indented = json.dumps(OBJECTS, indent=2, ensure_ascii=False)
    for content, *flags in [
        [json.dumps(OBJECTS)], [indented], ["\ufeff \r\n" + indented.replace("\n", "\r\n")],
        [indented, "--format", "json", "--skip-footer", 1], [gzip.compress(indented.encode())],
        [indented.encode("utf-16"), "--encoding", "utf-16"], [b"[Sales]\n" + CSV],
    ]:
        assert sales.push(content, *flags) == RECORDS
    assert sales.push("[ ]\n") == []


def test_a_bad_array_is_refused_with_its_place(sales):
    text = json.dumps(OBJECTS)
    for content, words in [
        (text[:-1], "ends early"),
        (text + "\n" + text, "line 2: the text goes on after the array's end"),
        (text[:-1] + ", 7]", "must be an object"),
        (text.replace('"-7"', '"x"'), "standard input, object 2, field AMOUNT"),
        (text.replace("A B", "A\nB"), "object 2: it is not valid JSON"),
    ]:
        assert words in sales.refusal(content)


def test_only_the_bad_objects_of_an_array_are_rejected(sales, tmp_path):
    bad = OBJECTS[0] | {"DOC": 1, "NAME": {"first": "A"}}
    assert sales.push(json.dumps([OBJECTS[0], bad, OBJECTS[1]]), "--reject", "bad.csv") == RECORDS
    row, = rows_of((tmp_path / "bad.csv").read_text())
    assert (row["deltaq_line"], row["NAME"]) == ("2", '{"first":"A"}')
    assert 'native_type = "postgresql:json"' in row["deltaq_reason"]


def test_a_json_field_keeps_nested_values_with_all_their_digits(deltaq):
    target = Target(deltaq, "items", JSON_FIELDS)
    objects = ['{"V": {"a b": [1.10, 12345678901234567890123, "}\\" ]"], "c": {}} , "ID": 1}',
               '{"ID": 2, "V": [ ] }', '{"ID": 3, "V": null}']
    expected = ['{"a b":[1.10,12345678901234567890123,"}\\" ]"],"c":{}}', "[]", ""]
    assert target.values("\n".join(objects)) == expected
    assert target.values("[" + ",".join(objects).replace(", ", ",\n") + "]") == expected
    for nested in "[01]", "[1,]", '{"a\\x": 1}', "[tru]":
        assert "line 1" in target.refusal(f'{{"ID": 1, "V": {nested}}}')


def test_infer_proposes_a_json_field(deltaq):
    content = '[{"id": 1, "tags": ["a"], "mixed": "b"}, {"id": 2, "tags": 5, "mixed": {}}]'
    done = deltaq("source", "infer", "-", "--name", "items", "--key", "id", stdin=content)
    assert [(field["type"], field.get("native_type"))
            for field in tomllib.loads(done.stdout)["fields"]] == [
        ("int", None), ("text", "postgresql:json"), ("text", "postgresql:json")]
    assert "mixed is proposed as a JSON field" in done.stderr and "tags" not in done.stderr
    deltaq("source", "apply", "-", stdin=done.stdout)
    deltaq("push", "items", "-", stdin=content)
    assert deltaq.json("peek", "items")["records"][0]["values"]["tags"] == '["a"]'
    assert "If the records are in its member value" in deltaq(
        "source", "infer", "-", "--name", "items", stdin=f'{{"value": {content}}}').stderr
