"""The Python package and its plots."""

import io
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import xarray as xr
from harness import succeeds

import moecarlo
from moecarlo import plots

pytestmark = pytest.mark.release_only
KEYS = {"model": "deepseek-v4.1-flash", "layers": 3, "tokens_per_request": 4, "steps": 70}


def test_run_gives_a_summary_and_lazy_points(capsys):
    result = moecarlo.run(ep=[8, 64], requests_per_gpu=range(8, 10), overlap=False, **KEYS)
    assert "assumes:" in capsys.readouterr().err
    assert result.summary["ep"].tolist() == [8, 8, 64, 64] and not result.summary["overlap"].any()
    point = result.point(ep=64, requests_per_gpu=8)
    assert not point["gpu_visits"].variable._in_memory
    with xr.open_dataset(result.path, group="points/2", engine="h5netcdf") as plain:
        xr.testing.assert_equal(point, plain)
    xr.testing.assert_equal(result.point(-2)["gpu_visits"][[5, 1], 0], point["gpu_visits"].load()[[5, 1], 0])
    assert result.point(0, stage="drafter").sizes["expert"] == 128
    with pytest.raises(KeyError, match="choose by requests_per_gpu"):
        result.point(ep=8)
    with pytest.raises(KeyError, match=r"\[8, 64\]"):
        result.point(ep=9)


def test_errors_are_raised_with_their_message(monkeypatch):
    with pytest.raises(moecarlo.InputError, match="ep = 0 is not allowed"):
        moecarlo.run(ep=0, requests_per_gpu=1, **KEYS)
    Path("x.h5").write_text("no")
    with pytest.raises(moecarlo.InputError, match="not a moecarlo result"):
        moecarlo.open("x.h5")
    monkeypatch.setenv("MOECARLO_PROGRAM", "nowhere")
    with pytest.raises(moecarlo.ProgramError, match="PATH"):
        moecarlo.run(ep=1)


def test_an_open_result_outlives_its_replacement():
    old = moecarlo.run(ep=8, requests_per_gpu=8, output="r.h5", **KEYS)
    new = moecarlo.run(ep=16, requests_per_gpu=8, output="r.h5", force=True, **KEYS)
    assert (old.point(0).sizes["gpu"], new.point(0).sizes["gpu"]) == (8, 16)


def test_every_plot_draws_the_files_numbers_on_the_axes_given():
    keys = KEYS | {"ep": 8, "requests_per_gpu": [8, 64], "interval": 20, "stride": 1}
    result = moecarlo.run(baseline="deepseek-v4.1-flash-gb200", **keys)
    summary, point, explained = result.summary, result.point(0), moecarlo.table("explain", **keys)
    drawn = {}
    for name in set(plots.__all__) - {"latencies", "latency_against_load", "rank_batches", "shares"}:  # of serve
        ax = plt.subplots()[1]
        data = explained if name == "causes" else point if name in ("distribution", "heat_map", "over_time") else result
        assert getattr(plots, name)(data, ax) is ax and ax.get_xlabel()
        ax.figure.savefig(io.BytesIO())
        drawn[name] = ax
    plt.close("all")
    assert drawn["imbalance"].lines[0].get_ydata().tolist() == summary["max_over_mean"].tolist()
    assert drawn["roofline"].lines[-1].get_xdata().tolist() == summary["intensity"].tolist()
    assert drawn["throughput"].lines[1].get_xdata().tolist() == pytest.approx([325.3, 246])
    assert sum(bar.get_width() for bar in drawn["time_split"].containers[1]) == pytest.approx(
        summary["imbalance_ms"].sum()
    )
    assert sum(bar.get_width() for bar in drawn["causes"].patches) == pytest.approx(
        (summary["max_over_mean"] - 1).sum()
    )
    assert sum(bar.get_height() for bar in drawn["distribution"].patches) == pytest.approx(100)
    assert drawn["heat_map"].images[0].get_array().shape == (3, 8)
    assert len(drawn["over_time"].collections[0].get_segments()) == 3


def test_names_stay_text_in_the_plots():
    names = ["_x", "$x$", r"$\nonsense{$", "=1+1"]
    for name in names:
        Path(name).write_text(succeeds("presets mixtral-8x7b").stdout)
    ax = plots.imbalance(moecarlo.run(model=names, ep=2, requests_per_gpu=[4, 8], steps=5))
    ax.figure.savefig(io.BytesIO())
    assert [text.get_text().strip() for text in ax.get_legend().get_texts()][:4] == names


@pytest.mark.parametrize("plot", [plots.imbalance, plots.roofline, plots.throughput])
@pytest.mark.parametrize("own_axes", [False, True])
def test_every_key_that_varies_is_told_apart(plot, own_axes):
    swept = {
        "ep": [4, 8],
        "top_k": [2, 4, 6],
        "redundant_slots": [0, 8, 16],
        "weight_format": ["fp8", "bf16"],
        "overlap": [True, False],
    }
    result = moecarlo.run(**KEYS | {"steps": 2}, **swept, requests_per_gpu=[4, 56, 64], rest_ms=1, quiet=True)
    figure = plot(result, plt.subplots()[1] if own_axes else None).figure
    lines = [(ax, line) for ax in figure.axes for line in ax.lines if line.get_marker() not in ("None", "x")]
    assert len({(ax, line.get_color(), line.get_marker()) for ax, line in lines}) == len(lines) == 72
    assert plot is not plots.imbalance or figure.axes[0].get_xticks().tolist() == [16, 224]
    plt.close("all")


def test_keys_choose_colours_styles_and_panels_and_the_best_width_is_plans():
    keys = KEYS | {"ep": [4, 16, 64], "requests_per_gpu": [2, 2000], "hardware": ["h200", "gb200"], "top_k": [2, 6]}
    result = moecarlo.run(**keys, quiet=True)
    figure = plots.imbalance(result, colour="top_k", style="ep", panel="hardware").figure
    assert [len({line.get_color() for line in ax.lines}) for ax in figure.axes] == [2, 2]
    with pytest.raises(moecarlo.InputError, match="top_k"):
        plots.imbalance(result, colour="topk")
    ranked = moecarlo.table("plan", result.path, quiet=True).query("hardware == 'h200' and top_k == 2")
    line = plots.best_width(result).lines[0]
    assert (
        line.get_ydata().tolist()
        == ranked.drop_duplicates("tokens_per_gpu").sort_values("tokens_per_gpu")["ep"].tolist()
    )
    assert len({text.get_text() for text in plots.time_split(result).get_yticklabels()}) == 24
    plt.close("all")
