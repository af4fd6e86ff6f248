"""What a job keeps beside its pointer, and DataSources that are being read again."""

import subprocess

from harness.paths import BIN
from harness.stubs import pb
from harness.waiting import PATIENCE
from harness.wire import Wire, ids_in, records


def test_memos_survive_a_backup_and_a_move_up(new_server, database, tmp_path):
    wire = Wire(new_server(data=tmp_path / "data").start().stubs).set_up()
    memos = {"sales.orders": b"\x00\xff", "md.kunde_ä": b"x" * 5000}
    wire.call("Push", luw=pb.Luw(extractor={"source": "orders", "job": "erp", "memos": memos}))
    wire.call("Backup", directory=str(tmp_path / "copy"))

    def listed(server):
        return dict(Wire(server.stubs).call("ListMemos", source="orders", job="erp").memos)

    restored = new_server(data=tmp_path / "copy").start()
    assert listed(restored) == memos
    restored.stop()
    subprocess.run([BIN / "deltaqd", "--data", tmp_path / "copy", "--move-up", database.url],
                   check=True, timeout=PATIENCE)
    assert listed(new_server(store=database.url).start()) == memos


def test_status_shows_the_log_that_a_source_retains(server, deltaq):
    wire = Wire(server.stubs).set_up()
    for job, figure in ("erp", {"retained_log_bytes": 3 << 30}), ("files", {}):
        wire.call("Push", luw=pb.Luw(extractor={"source": "orders", "job": job, **figure}))
    jobs = deltaq.json("status")["extractors"]
    assert [job["retained_log_bytes"] for job in jobs] == [3 << 30, None]
    assert deltaq("status").stdout.count("ok, retains 3.0 GiB of log") == 1


def test_a_hold_shows_in_status_and_a_waiting_open_outlasts_it(server, deltaq):
    wire = Wire(server.stubs)
    fields = [pb.Field(name="ID", type="int", key=True), pb.Field(name="NOTE", type="text"),
              pb.Field(name="AMOUNT", type="int")]
    wire.call("ApplySource", await_snapshot=True,
              source=pb.DataSource(name="orders", process="AIMD", keep_state=True, fields=fields))
    wire.subscribe()
    waiting = wire.start_waiting()

    status = deltaq.json("status")
    assert status["sources"][0]["awaits_snapshot"]
    assert status["subscriptions"][0]["awaited_sources"] == ["orders"]
    text = deltaq("status").stdout
    assert "awaits snapshot" in text and "awaits a snapshot of orders" in text
    assert "orders is being read again" in deltaq("pull", "dwh", status=1).stderr
    assert not waiting.done()

    wire.stream("Upload", [pb.UploadRequest(header={"snapshot": {"sources": ["orders"]}}),
                           pb.UploadRequest(records=records([1, 2])),
                           pb.UploadRequest(commit={})]).result()
    assert ids_in(wire.read(waiting.result(PATIENCE).request)) == [1, 2]
