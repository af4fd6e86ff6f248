"""Where the project, its programs and the public data are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / os.environ.get("DELTAQ_BIN", "build/bin")
SHARED_DATA = ROOT.parent / "shared" / "data"
