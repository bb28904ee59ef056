def test_import_prints_inferred_rig_as_flags(run_cli, clip_directory, tmp_path):
    output = run_cli("import", clip_directory, "-o", tmp_path / "data.h5")
    assert "--toes LeftToeBase RightToeBase" in output


def test_import_refuses_existing_data_set(run_cli, clip_directory, dataset, tmp_path):
    path = dataset.path.copy(tmp_path / "data.h5")
    assert "already exists" in run_cli("import", clip_directory, "-o", path, fails=True)
