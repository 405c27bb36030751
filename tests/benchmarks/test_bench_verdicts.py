"""The scoring of verdicts."""

import numpy as np

from bench import verdicts
from support.analyses import blobs


def test_a_table_below_the_floors_fails_the_run(tmp_path, capsys):
    table, truth = blobs(60)
    (tmp_path / "labelled").mkdir()
    for name, groups in ("right", truth), ("wrong", np.arange(60) // 20):
        table.assign(truth=groups).to_csv(tmp_path / f"labelled/{name}.csv.gz", index=False)
    assert verdicts.main(["--data", str(tmp_path), "right"]) == 0
    assert "mean chosen: 1.000" in capsys.readouterr().out
    assert verdicts.main(["--data", str(tmp_path), "wrong"]) == 1


def test_held_out_sets_leave_their_noise_unscored(tmp_path, capsys):
    table, truth = blobs(60)
    (tmp_path / "battery").mkdir()
    np.savetxt(tmp_path / "battery/three.data.gz", table)
    np.savetxt(tmp_path / "battery/three.labels0.gz", np.where(np.arange(60) < 9, 0, truth + 1))
    verdicts.main(["--data", str(tmp_path), "--held-out", "battery/"])
    assert "mean given: 1.000" in capsys.readouterr().out
