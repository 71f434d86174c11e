"""The studies' quick modes, whose small fits may well report problems."""

import pytest
from support import SHARED, needs_shared

from experiments import (
    calibration,
    epilepsy,
    extensions,
    outliers,
    planting,
    settings,
    sweep,
    trial,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfp_augbeta.FitWarning")]


def quick(script, folder, *arguments):
    return script.main([*map(str, arguments), "--quick", "--out", str(folder), "--workers", "1"])


def test_settings_show_the_outliers_swelling_the_precisions_sd(tmp_path, capsys):
    summary = quick(settings, tmp_path, "III", "--method", "advi")["III"]
    bias = summary.bias.xs("sd_id[precision:Intercept]", level="label")
    assert bias["BEOI"] > bias["OABR"] + 0.2
    assert not summary.failed.any()
    assert "their bias" in capsys.readouterr().out


def test_the_beta_model_is_swayed_by_planted_outliers_and_loses(tmp_path):
    table = quick(outliers, tmp_path)
    assert list(table.index) == ["OABR", "BEOI"]
    assert table["planted, psis"]["BEOI"] >= 3 > table["K-L > 3, psis"]["OABR"]
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_the_simulated_twin_is_labelled(tmp_path, capsys):
    tables = quick(trial, tmp_path)
    assert "Simulated twin" in capsys.readouterr().out
    assert tables["estimates"].OABR.notna().all()
    assert tables["sensitivity"]["largest move, in sds"].max() < 1


def test_calibration_ranks_every_parameter(tmp_path):
    table = quick(calibration, tmp_path, "poisson")
    assert table.loc["poisson", ["parameters", "failed fits"]].tolist() == [5, 0]


@needs_shared
def test_the_epilepsy_analysis_has_the_slides_rows_and_rs_likelihood(tmp_path):
    tables = quick(epilepsy, tmp_path, SHARED / "data" / "epilepsy89.csv")
    assert tables["rows a week"].sum().tolist() == [89, 84, 81, 78, 77, 35, 10, 3]
    assert tables["ml"].combined["log-likelihood"] == "-2708.5"


def test_fewer_outliers_swell_the_precisions_sd_less(tmp_path):
    assert quick(planting, tmp_path).loc["sd_id[precision:Intercept]", "1% of those under 1"] < 0


def test_each_extension_beats_the_plain_model_where_it_should(tmp_path):
    tables = quick(extensions, tmp_path)
    curves, trend = tables["curves"].rmse, tables["dropout"].bias.xs("b_mean[time]", level="label")
    assert curves["curved", "smooth"] < 0.7 * curves["curved", "line"]
    assert trend["plain"] > trend["dropout"] + 0.01
    assert tables["wild"].loc[4, "Student wins"] == 2


def test_the_sweep_compares_each_method_and_resumes(tmp_path, monkeypatch):
    table = quick(sweep, tmp_path, "--seed", 3)
    assert table["fits"].to_dict() == {"nuts": 1, "advi": 1, "screen": 1, "ml": 1}
    assert table["ok"]["advi"] == 1 and not table["ok and wrong"].any()
    assert not table["ok with no reference"].any()
    monkeypatch.setattr(sweep, "job", print)
    assert quick(sweep, tmp_path, "--seed", 3).equals(table)
