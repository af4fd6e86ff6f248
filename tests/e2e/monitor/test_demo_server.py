"""./dev demo --serve."""

import os
import re
import signal
import subprocess
from types import SimpleNamespace

from harness.paths import BIN, ROOT
from harness.waiting import PATIENCE, wait_until
from web_client import metrics


def test_the_demo_keeps_pushing_and_loading_and_leaves_nothing_behind(tmp_path):
    with subprocess.Popen([ROOT / "dev", "demo", "--serve"], stdout=subprocess.PIPE, text=True,
                          env=os.environ | {"DELTAQ_BIN": str(BIN), "TMPDIR": str(tmp_path)},
                          start_new_session=True) as demo:
        try:
            address = re.fullmatch(r"The monitor: +http://(\S+)/\n", demo.stdout.readline())[1]

            def figure(name, label):
                figures = metrics(SimpleNamespace(http_address=address))
                return figures[f'deltaq_{name}{{{label},system="default"}}']

            assert figure("request_failed", 'subscription="plant_1000"') == 1
            wait_until(lambda: figure("queued_luws_total", 'source="stock_movements"') >= 2)
            assert figure("extractor_failing", 'extractor="default",source="exchange_rates"') == 0
            wait_until(lambda: figure("subscription_initialized", 'subscription="warehouse"'))
        finally:
            # As Ctrl-C does.
            os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(PATIENCE) == 0
    assert list(tmp_path.iterdir()) == []
