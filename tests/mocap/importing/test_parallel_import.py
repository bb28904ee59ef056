import shutil
import zipfile

import pytest

from mocap import worker_pool
from mocap.importing import import_motion

pytestmark = pytest.mark.usefixtures("two_cores")


def test_parallel_import_equals_serial_import(formats_directory, walk_file, tmp_path, monkeypatch):
    directory = tmp_path / "takes"
    directory.mkdir()
    for name in ("cmu_16.asf", "cmu_16_15.amc", "cmu_cgspeed_02_01.bvh", "CesiumMan.glb"):
        shutil.copy(formats_directory / name, directory)
    (directory / "truncated.bvh").write_text(walk_file.read_text()[:-500])
    (directory / "slow.bvh").write_text(walk_file.read_text().replace("Time: 0.03", "Time: 0.23"))
    with zipfile.ZipFile(directory / "more.zip", "w") as archive:
        archive.write(walk_file, "walk.bvh")

    def import_with_worker_delay(seconds):
        monkeypatch.setattr(worker_pool, "STARTUP_DELAY_SECONDS", seconds)
        return import_motion([directory], tmp_path / f"{seconds}.h5")

    serial = import_with_worker_delay(1000)
    assert len(serial.names) >= 3
    assert any("`fps`" in message for message in serial.provenance["skipped"])
    parallel = import_with_worker_delay(0)
    assert parallel.names == serial.names
    assert parallel.compute_checksum() == serial.compute_checksum()
    assert parallel.provenance == serial.provenance


def test_workers_run_jobs_without_running_main_script_again(run_python, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os\n"
        "from mocap import worker_pool\n"
        "print('started')\n"
        "worker_pool.STARTUP_DELAY_SECONDS = 0\n"
        "pool = worker_pool.WorkerPool()\n"
        "results = pool.map_jobs(lambda _: os.getpid(), range(9), lambda job: job != 4)\n"
        "print([job for job, get_result in results if get_result() == os.getpid()])\n"
    )
    assert run_python(script).split() == ["started", "[4]"]
