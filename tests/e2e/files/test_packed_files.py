"""Compressed files are read by their content, and other formats are named."""

import bz2
import gzip
import io
import lzma
import os
import random
import struct
import subprocess
import tarfile
import zipfile

from arrivals import CSV, RECORDS, zipped


def zstd(content):
    return subprocess.run(["zstd", "-1"], input=content, capture_output=True, check=True).stdout


def in_zip(content):
    return zipped({"sales.csv": content})


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1:]


def test_each_packing_gives_the_same_records(sales):
    for content, *flags in [
        *([pack(CSV)] for pack in (gzip.compress, zstd, in_zip)),
        *([pack(CSV[:30]) + pack(CSV[30:])] for pack in (gzip.compress, zstd)),
        [zipped({"März/": "", "März/Umsätze.csv": CSV, "März/.DS_Store": "x",
                 "__MACOSX/März/._Umsätze.csv": "x"}, zipfile.ZIP_STORED)],
        # Windows writes names in its own code page.
        [zipped({"M?rz.csv": CSV}).replace(b"M?rz", b"M\x84rz")],
        [in_zip(gzip.compress(CSV))],
        [gzip.compress(CSV.decode().encode("utf-16")), "--encoding", "utf-16"],
    ]:
        assert sales.push(content, *flags) == RECORDS


def test_a_file_of_many_blocks_comes_out_whole(texts):
    dice = random.Random(1)
    values = [dice.randbytes(100).hex() for _ in range(3000)] + ["a" * 200] * 3000
    content = ("ID,V\n" + "".join(f"1,{value}\n" for value in values)).encode()
    for pack in gzip.compress, zstd, in_zip:
        assert texts.values(pack(content)) == values


def test_arrow_data_may_be_compressed(deltaq, sales, tmp_path):
    deltaq("push", "sales", "-", stdin=CSV)
    arrow = deltaq("pull", "sales", "--format", "arrow", "--ack").stdout
    assert sales.push(gzip.compress(arrow.encode(errors="surrogateescape"))) == RECORDS


def test_a_damaged_archive_stores_nothing(sales):
    stored = zipped({"sales.csv": CSV}, zipfile.ZIP_STORED)
    plain_gzip = gzip.compress(CSV, compresslevel=0)
    for content in [
        *(pack(CSV)[:-cut] for pack in (gzip.compress, zstd, in_zip) for cut in (1, 8, 40)),
        # Only the checksum shows that 1234.50 has become 0234.50.
        *(flipped(packed, packed.index(b"1234")) for packed in (stored, plain_gzip)),
        flipped(zstd(CSV), -2),
        gzip.compress(CSV) + b"more",
        zstd(CSV) + b"more",
    ]:
        assert "standard input is damaged or cut short" in sales.refusal(content), content


def test_a_zip_archive_has_exactly_one_readable_file(sales):
    assert 'holds 2 files: "a.csv", "b/c.csv"' in sales.refusal(
        zipped({"a.csv": CSV, "b/c.csv": CSV}))
    assert "without a file" in sales.refusal(zipped({"folder/": ""}))
    assert "without a file" in sales.refusal(zipped({}))
    encrypted = bytearray(in_zip(CSV))
    encrypted[6] |= 1
    encrypted[encrypted.index(b"PK\1\2") + 8] |= 1
    assert "is encrypted" in sales.refusal(bytes(encrypted))
    assert "standard input/sales.csv, line 3, field AMOUNT" in sales.refusal(
        in_zip(CSV.replace(b"-7.00", b"x")))


def test_an_archive_that_expands_without_end_is_refused(sales):
    assert "expands to over 256 MiB" in sales.refusal(zstd(b"1,a,,1\n" * 1_000_000) * 2000)
    claims_more = bytearray(in_zip(CSV))
    for at in 22, claims_more.index(b"PK\1\2") + 24:
        struct.pack_into("<I", claims_more, at, 4_000_000_000)
    assert "expands to over 256 MiB" in sales.refusal(bytes(claims_more))
    assert "packed more than 3 times" in sales.refusal(zstd(in_zip(zstd(gzip.compress(CSV)))))


def compound_file(stream):
    header = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1".ljust(30, b"\0") + b"\x09"
    return header.ljust(512, b"\0") + stream.encode("utf-16-le").ljust(512, b"\0")


def test_another_format_is_named_for_what_it_is(deltaq, sales):
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("sales.csv"))
    for content, name in [
        (compound_file("Workbook"), "(.xls)"),
        (compound_file("EncryptedPackage"), "an encrypted workbook"),
        (zipped({"_rels/.rels": "", "xl/workbook.bin": ""}), "(.xlsb)"),
        (zipped({"mimetype": "", "content.xml": ""}), ".ods"),
        (zipped({"_rels/.rels": "", "word/document.xml": ""}), "Word"),
        (b"%PDF-1.7\n%\xE2\xE3", "PDF"), (b"PAR1\x15\x04\xFF", "Parquet"),
        (b"SQLite format 3\0", "SQLite"), (b"7z\xBC\xAF\x27\x1C\0\4", "7z"),
        (bz2.compress(CSV), "bzip2"), (lzma.compress(CSV), "xz"), (tar.getvalue(), "a tar archive"),
        (b"\x89PNG\r\n\x1A\n", "PNG"), (b"\xFF\xD8\xFF\xE0\0\x10", "JPEG"),
        (b"MIME-Version: 1.0\n", "MHTML"), (random.Random(1).randbytes(2000), "binary data"),
    ]:
        message = sales.refusal(content)
        assert name in message and "encoding" not in message, message
    assert "PDF" in deltaq("source", "infer", "-", "--name", "x", stdin="%PDF-", status=1).stderr
    assert "--encoding" in sales.refusal(CSV.decode().encode("utf-16"))
    assert sales.push(b"PAR1 sales\n" + CSV) == RECORDS


def test_infer_and_an_inbox_take_compressed_files(deltaq, sales, tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "job.toml").write_text(
        'source = "sales"\nfrom = "file:inbox/*.csv*"\nsettle = "0s"\ndone_dir = "done"\n')
    for content in CSV, CSV + b"\n":
        (tmp_path / "inbox/sales.csv.gz").write_bytes(gzip.compress(content))
        assert deltaq("source", "infer", "inbox/sales.csv.gz", "--name", "x").stdout == deltaq(
            "source", "infer", "-", "--name", "x", stdin=CSV).stdout
        deltaq("extract", "job.toml")
        assert sales.pull() == RECORDS
    assert sorted(os.listdir(tmp_path / "done")) == ["sales.2.csv.gz", "sales.csv.gz"]
