import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from trainlog_export.locks import user_lock


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_holders_take_turns_and_leave_no_file(tmp_path):
    inside, most = [], []

    def hold(number):
        with user_lock("test", "somewhere"):
            inside.append(number)
            time.sleep(0.002)
            most.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(hold, range(40)))
    assert most == [1] * 40 and not list(tmp_path.glob("*.lock"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_a_file_of_another_user_stops_nothing_and_stays(tmp_path, caplog):
    tmp_path.chmod(0o1777)
    with user_lock("test", "somewhere"):
        (path,) = tmp_path.glob("*.lock")
    path.write_text("theirs")
    os.chown(path, 12345, 12345)
    with user_lock("test", "somewhere"):
        assert "another user's" in caplog.text
    assert path.read_text() == "theirs"
