"""Turns the figures of one run of compare.py into Markdown tables and a chart."""

import math
import statistics
from pathlib import Path
from typing import Any

Figures = dict[str, Any]

RUNTIMES = {
    "graft": "Graft",
    "onnxruntime": "ONNX Runtime",
    "pytorch": "PyTorch",
    "openvino": "OpenVINO",
    "ncnn": "ncnn",
    "xnnpack": "XNNPACK",
    "mnn": "MNN",
}
PEERS = list(RUNTIMES)[1:]
ONE_THREAD = "graft_one_thread"
NO_REWRITES = "graft_no_rewrites"
SET_TITLES = {
    "main": "The eleven workloads",
    "other": "Other convolutional networks",
    "sequence": "Sequence models",
    "published": "Published models",
    "int8": "Quantised models",
    "tiny": "A tiny network",
}
AUDIO_BLOCK_MS = 64 / 48
BEGIN, END = "<!-- bench/compare.py writes from here -->", "<!-- to here -->"
PALETTE = ["#e8590c", "#1971c2", "#7048e8", "#2f9e44", "#868e96", "#0c8599", "#c2255c"]
COLOURS = dict(zip(RUNTIMES, PALETTE, strict=True))


def figure(model: Figures, label: str, key: str = "ms") -> float:
    """NaN where the runtime did not run."""
    return float(model["results"].get(label, {}).get(key, math.nan))


def speedup(model: Figures, peers: list[str], label: str = "graft") -> float:
    """How many times as fast as the best of `peers`."""
    times = [time for peer in peers if not math.isnan(time := figure(model, peer))]
    return min(times, default=math.nan) / figure(model, label)


def mean_speedup(models: Figures, peers: list[str]) -> float:
    ratios = [r for model in models.values() if not math.isnan(r := speedup(model, peers))]
    return statistics.geometric_mean(ratios) if ratios else math.nan


def number(value: float, unit: str = "") -> str:
    """Three significant digits, or more before the point."""
    if math.isnan(value):
        return "–"
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:.{decimals}f}{unit}"


def table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def progress_line(name: str, model: Figures) -> str:
    parts = [
        f"{label} {number(result['ms'], ' ms') if 'ms' in result else result['failure'][:100]}"
        for label, result in model["results"].items()
    ]
    return f"{name}: {'; '.join(parts)}"


def speed_table(models: Figures, peak: float) -> str:
    """Leaves out the runtimes that ran none of the models."""
    peers = [p for p in PEERS if any(figure(model, p) > 0 for model in models.values())]
    counted = any(model["gflop"] > 0 for model in models.values())

    def row(title: str, model: Figures, label: str) -> list[str]:
        share = model["gflop"] / figure(model, label) * 1e3 / peak
        return [
            title,
            *(number(figure(model, runtime)) for runtime in [label, *peers]),
            number(speedup(model, peers, label), "x"),
            *["–" if math.isnan(share) else f"{share:.0%}"] * counted,
        ]

    rows = []
    for name, model in models.items():
        rows.append(row(name, model, "graft"))
        if NO_REWRITES in model["results"]:
            rows.append(row(f"{name}, no rewrites", model, NO_REWRITES))
    if len(models) > 1:
        means = [number(mean_speedup(models, p), "x") for p in [*([p] for p in peers), peers]]
        rows.append(["**Graft's lead, geometric mean**", "", *means, *[""] * counted])
    names = [RUNTIMES[runtime] for runtime in ["graft", *peers]]
    return table(["Model", *names, "Lead", *["Of peak"] * counted], rows)


def audio_table(models: Figures) -> str:
    rows = [
        [name, *(number(time) for time in tail), f"{tail[0] / AUDIO_BLOCK_MS:.1%}"]
        for name, model in models.items()
        if (tail := model["results"].get(ONE_THREAD, {}).get("tail_ms"))
    ]
    header = ["Model", "Median", "99.9th percentile", "Slowest", "Median, of a block's duration"]
    lead_in = "100,000 blocks of 64 samples on one thread. At 48 kHz a block lasts 1.33 ms."
    return f"### Audio\n\n{lead_in}\n\n{table(header, rows)}" if rows else ""


def cost_table(models: Figures) -> str:
    costs = {
        "load_ms": "Load",
        "first_result_ms": "Load and first run",
        "peak_mb": "Peak memory, MB",
    }

    def pair(model: Figures, key: str) -> str:
        return " / ".join(number(figure(model, label, key)) for label in ("graft", "onnxruntime"))

    rows = [
        [
            name,
            number(figure(model, ONE_THREAD)),
            number(speedup(model, [ONE_THREAD]), "x"),
            *(pair(model, key) for key in costs),
            number(model["weights_mb"]),
        ]
        for name, model in models.items()
    ]
    header = ["Model", "One thread", "Gain from threads", *costs.values(), "Weights, MB"]
    return "Pairs are Graft / ONNX Runtime.\n\n" + table(header, rows)


def models_of(run: Figures, set_name: str) -> Figures:
    return {name: run["models"][name] for name in run["sets"][set_name] if name in run["models"]}


def tables(run: Figures) -> str:
    peak = max(model["peak_gflops"] for model in run["models"].values())
    versions = ", ".join(f"{RUNTIMES[peer]} {version}" for peer, version in run["versions"].items())
    parts = [
        f"{run['processor']}, {run['threads']} threads.\n"
        f"Measured FMA peak: {peak:.0f} GFLOP/s. {versions}.\n"
        "Times are medians in milliseconds. Lead is over the best of the other runtimes."
    ]
    for set_name, title in SET_TITLES.items():
        if models := models_of(run, set_name):
            parts += [f"### {title}", speed_table(models, peak)]
    in_order = {name: m for each in SET_TITLES for name, m in models_of(run, each).items()}
    parts += [audio_table(run["models"]), "### Threads, load time and memory"]
    return "\n\n".join(filter(None, [*parts, cost_table(in_order)]))


def chart(run: Figures) -> str:
    """One group of bars for each workload: speed over the best of the other runtimes."""
    models = models_of(run, "main")
    left, top, height, group, bar = 40, 64, 220, 84, 10
    width, base = left + group * len(models) + 10, top + height
    best = max(r for m in models.values() for n in RUNTIMES if (r := speedup(m, PEERS, n)) > 0)
    unit = height / math.ceil(best)

    def text(x: float, y: float, words: str, anchor: str = "middle", size: int = 11) -> str:
        place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
        return f'<text {place} font-size="{size}">{words}</text>'

    def box(x: float, y: float, across: float, down: float, fill: str) -> str:
        return f'<rect x="{x}" y="{y:.1f}" width="{across}" height="{down:.1f}" fill="{fill}"/>'

    title = f"Speed over the best of the other runtimes (f32, {run['threads']} CPU threads)"
    parts = [box(0, 0, width, base + 28, "#fff"), text(left, 20, title, "start", 14)]
    for index, (runtime, name) in enumerate(RUNTIMES.items()):
        parts.append(box(left + 120 * index, 32, 11, 11, COLOURS[runtime]))
        parts.append(text(left + 120 * index + 16, 42, name, "start", 12))
    for tick in range(math.ceil(best) + 1):
        colour = "#495057" if tick == 1 else "#dee2e6"
        parts.append(box(left, base - tick * unit, width - left - 10, 1, colour))
        parts.append(text(left - 6, base - tick * unit + 4, f"{tick}x", "end"))
    for column, (name, model) in enumerate(models.items()):
        x = left + column * group + 8
        for index, runtime in enumerate(RUNTIMES):
            if (rise := speedup(model, PEERS, runtime) * unit) > 0:
                parts.append(box(x + index * bar, base - rise, bar - 1, rise, COLOURS[runtime]))
        lead = speedup(model, PEERS)
        parts.append(text(x + bar / 2, base - lead * unit - 4, f"{lead:.1f}x"))
        parts.append(text(x + bar * len(RUNTIMES) / 2, base + 16, name))
    size = f'width="{width}" height="{base + 28}" viewBox="0 0 {width} {base + 28}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, *parts, "</svg>\n"])


def write_docs(run: Figures, docs: Path) -> None:
    page = docs / "performance.md"
    before, rest = page.read_text().split(BEGIN)
    page.write_text(f"{before}{BEGIN}\n\n{tables(run)}\n\n{END}{rest.split(END)[1]}")
    (docs / "speed.svg").write_text(chart(run))
