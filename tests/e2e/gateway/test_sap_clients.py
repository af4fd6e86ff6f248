"""SAP's own client libraries read our service. None of them follows delta tokens."""

import json
import shutil
import subprocess
from pathlib import Path

from harness.gateway import FIELDS, Gateway
from harness.paths import ROOT
from odp_client import Odp

TYPES = {"DAY": "date", "AT": "timestamp", "CLOCK": "time", "RATE": "float", "PAID": "bool",
         "NOTE": "text"}
SALES = [
    {"ID": id, "PLANT": plant, "AMOUNT": amount, "DAY": day, "AT": "2026-03-01T11:12:13.123Z",
     "CLOCK": "01:02:03", "RATE": 0.1, "PAID": True, "NOTE": note}
    for id, plant, amount, day, note in [
        ("1", "10", "0.50", "2026-03-01", 'a "note" é'),
        ("2", "O'K", "123456789012345678.91", "1965-12-31", None),
        ("3", "20", "-7.00", "9999-12-31", ""),
        ("9007199254740993", "10", "2.00", "2026-03-02", "x")]]


def test_they_find_the_service_generate_a_client_and_read_exact_values(new_server, tmp_path):
    secret = "the-secret-of-the-sdk"
    server = new_server(gateway=True, config=f'[[tokens]]\nname = "sdk"\nsecret = "{secret}"\n'
                                             'roles = ["admin"]').start()
    gateway = Gateway(server, secret, user="sdk").define()
    gateway.define("sales", fields=FIELDS + [{"name": name, "type": type}
                                             for name, type in TYPES.items()])
    gateway.push(SALES, source="sales")
    folder = tmp_path / "node"
    folder.mkdir()
    (folder / "node_modules").symlink_to(ROOT / "build/sap-clients/node_modules")
    shutil.copy(Path(__file__).parent / "sap_clients/read_service.js", folder)
    done = subprocess.run([ROOT / "build/node/bin/node", "read_service.js", gateway.origin, secret],
                          cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    seen = json.loads((folder / "seen.json").read_text())
    assert seen["catalog"] == {"services": ["orders_SRV", "sales_SRV"], "annotations": [],
                               "root": "/sap/opu/odata/sap/sales_SRV"}
    assert seen["model"]["sets"] == ["EntityOfsales", "DeltaLinksOfEntityOfsales"]
    assert seen["model"]["keys"] == ["ID"] and seen["model"]["types"]["AMOUNT"] == "Edm.Decimal"
    assert seen["rows"] == [sale | {"CLOCK": [1, 2, 3], "mode": "C"} for sale in SALES]
    assert (seen["count"], seen["top"]) == (4, ["2", "3"])
    assert seen["filtered"] == ["2", "9007199254740993"]
    assert seen["byDay"] == seen["byStart"] == ["2"]
    assert seen["init"] == [sale["ID"] for sale in SALES]
    assert seen["links"] == [[Odp(gateway, "sales").tokens()[0]["DeltaToken"], True]]
