import os
import time

from r2rise.data import formats


def test_a_large_dataset_is_read_again_only_when_touched(tmp_path, monkeypatch):
    read, digest = [], formats.content_digest
    monkeypatch.setattr(formats, "content_digest", lambda path: read.append(path) or digest(path))
    monkeypatch.setattr(formats, "REMEMBERED_BYTES", 0)
    monkeypatch.setattr(formats, "SETTLING_SECONDS", -1)
    (path := tmp_path / "demos").write_text("one")
    before = path.stat()
    assert [formats.fingerprint(path, tmp_path / "notes") for _ in range(2)] == [digest(path)] * 2
    assert len(read) == 1
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        time.sleep(0.01)
        path.write_text("two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert formats.fingerprint(path, tmp_path / "notes") == digest(path)
