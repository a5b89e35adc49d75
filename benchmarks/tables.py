"""The figures as the Markdown tables of docs/benchmarks.md, and as the README's chart."""

import io
import json
import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from tabulate import tabulate

from benchmarks.peers import PEERS
from benchmarks.works import CONTROLLERS, ESTIMATORS, LEAST_MEMORY, MAIN_TARGET, MODELS, PROGRAMS, SIGNALS, TARGETS

Figures = dict[str, Any]  # as in recorded.json

BASELINES = json.loads(Path(__file__).with_name("baselines.json").read_text())


def _table(headings: list[str], rows: list[list[Any]], text_columns: int = 1) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows]
    alignment = ["left"] * text_columns + ["right"] * (len(headings) - text_columns)
    return tabulate(cells, headings, "pipe", colalign=alignment, disable_numparse=True) if rows else ""


def _measured(figures: Figures, names: tuple[str, ...], target: str) -> dict[str, Figures]:
    return {name: figures["works"][name][target] for name in names if target in figures["works"].get(name, {})}


def speedups(figures: Figures, names: tuple[str, ...], target: str) -> dict[str, float]:
    """A model's peer is recorded. That of any other work is built by the benchmark."""
    return {
        name: (BASELINES["int8"][name][target] if name in MODELS else figures["peers"][name]["cost"]) / ours["cost"]
        for name, ours in _measured(figures, names, target).items()
        if name in MODELS or name in figures["peers"]
    }


def _programs_table(figures: Figures) -> str:
    ratios, rows = speedups(figures, PROGRAMS, MAIN_TARGET), []
    for name, ratio in ratios.items():
        ours, peer = figures["works"][name][MAIN_TARGET], figures["peers"][name]
        sizes = [peer["flash"], ours["flash"], ours["ram"], f"{ours['compile_seconds']} s"]
        rows.append([name, PEERS[name], peer["cost"], ours["cost"], f"{ratio:.2f}x", *sizes])
    if rows:
        rows.append(["geometric mean", "", "", "", f"{geometric_mean(ratios.values()):.2f}x", "", "", "", ""])
    headings = ["Work", "Peer", "Peer's cycles", "barejax's", "Faster by", "Peer's flash", "barejax's", "RAM"]
    return _table([*headings, "Compiles in"], rows, text_columns=2)


def _int8_table(figures: Figures) -> str:
    rows = []
    for target in TARGETS:
        ratios = {}
        for name, ours in _measured(figures, MODELS, target).items():
            peer = BASELINES["int8"][name]
            if target in peer:
                ratios[name] = peer[target] / ours["cost"]
            costs = [peer.get(target, ""), ours["cost"], f"{ratios[name]:.2f}x" if name in ratios else ""]
            rows.append([target, name, *costs, f"{ours['cost'] / peer['macs']:.2f}", f"{ours['compile_seconds']} s"])
        for label, left_out in (("geometric mean", ""), ("without vww", "vww")):
            if kept := [ratio for name, ratio in ratios.items() if name != left_out]:
                rows.append([target, label, "", "", f"{geometric_mean(kept):.2f}x", "", ""])
    return _table(["Target", "Model", "TFLM", "barejax", "Faster by", "Per MAC", "Compiles in"], rows, text_columns=2)


def _memory_table(figures: Figures) -> str:
    rows, ratios = [], []
    for name, ours in _measured(figures, MODELS, MAIN_TARGET).items():
        peer = BASELINES["int8"][name]
        ratios.append(ours["ram"] / peer["ram"])
        flash = [peer["flash"], peer["flash_without_interpreter"], ours["flash"]]
        rows.append([name, peer["ram"], ours["ram"], f"{ratios[-1]:.2f}", *flash])
    if rows:
        rows.append(["geometric mean", "", "", f"{geometric_mean(ratios):.2f}", "", "", ""])
    return _table(
        ["Model", "TFLM's RAM", "barejax's RAM", "Ratio", "TFLM's flash", "CMSIS-NN alone", "barejax's flash"], rows
    )


def _least_memory_table(figures: Figures) -> str:
    rows = []
    for name, least in _measured(figures, MODELS, LEAST_MEMORY).items():
        ram, cycles = (f"{least[key] / figures['works'][name][MAIN_TARGET][key]:.2f}" for key in ("ram", "cost"))
        rows.append([name, least["ram"], ram, least["cost"], cycles, least["flash"]])
    return _table(["Model", "RAM", "Of the default's", "Cycles", "Of the default's", "Flash"], rows)


def _scaling_table(figures: Figures) -> str:
    rows = [[name, f"{run['seconds']} s", f"{run['peak_mib']} MiB"] for name, run in figures["scaling"].items()]
    return _table(["Program", "Processor time", "Peak memory"], rows)


TABLES = {
    "int8": _int8_table,
    "memory": _memory_table,
    "least memory": _least_memory_table,
    "programs": _programs_table,
    "scaling": _scaling_table,
}


def with_tables(page: str, figures: Figures) -> str:
    """Replace what lies between <!-- NAME --> and <!-- end --> with the table of that name."""

    def filled(marker: re.Match[str]) -> str:
        return f"<!-- {marker[1]} -->\n{TABLES[marker[1]](figures)}\n<!-- end -->"

    return re.sub(rf"<!-- ({'|'.join(TABLES)}) -->.*?<!-- end -->", filled, page, flags=re.DOTALL)


def chart(figures: Figures) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    groups = {
        "int8 models, against TFLite Micro with CMSIS-NN": MODELS,
        "signals and small networks, against CMSIS-DSP or plain C": SIGNALS,
        "estimators, against CasADi or plain C": ESTIMATORS,
        "controllers, against CasADi or plain C": CONTROLLERS,
    }
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "barejax", "font.family": "sans-serif"}):
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        axes = figure.subplots()
        for (label, names), colour in zip(groups.items(), ("#3b7dd8", "#e08a1e", "#3f9b63", "#9163c4")):
            ratios = speedups(figures, names, MAIN_TARGET)
            bars = axes.bar(list(ratios), list(ratios.values()), 0.7, color=colour, label=label)
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=9)
        axes.axhline(1, color="#333", linewidth=1, linestyle="--")
        axes.set_yticks([1], ["peer"])
        axes.set_xticks(axes.get_xticks(), axes.get_xticklabels(), rotation=40, ha="right", rotation_mode="anchor")
        axes.margins(x=0.02, y=0.12)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.set_title("Times as fast as the peer on a Cortex-M4, in modelled cycles", fontsize=11)
        figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
