"""Measure barejax beside its peers, hold it to the recorded figures, or record new ones."""

import argparse
import json
import os
import sys
from pathlib import Path

from benchmarks import scaling, tables, works
from benchmarks.gate import ALLOWED_GROWTH, regressions
from benchmarks.measure import missing_tools
from benchmarks.peers import peer_figures
from benchmarks.tables import Figures

RECORD = Path(__file__).with_name("recorded.json")
PAGE = works.ROOT / "docs" / "benchmarks.md"
CHART = PAGE.with_suffix(".svg")


def _arguments() -> argparse.Namespace:
    names = (*works.MODELS, *works.PROGRAMS, "scaling")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="WORK", help=f"any of {', '.join(names)}, or programs; default: all")
    parser.add_argument("--models", type=Path, metavar="DIR", help="NAME.tflite and NAME.npz of the MLPerf Tiny models")
    parser.add_argument("--target", action="append", choices=works.TARGETS, help="for the models; default: all")
    parser.add_argument("--no-peers", action="store_true", help="use the peers' last figures, and do not build them")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help=f"fail if a figure has grown by over {ALLOWED_GROWTH:.0%}%")
    mode.add_argument("--record", action="store_true", help="write recorded.json, the tables in docs/ and the chart")
    arguments = parser.parse_args()
    arguments.only = [x for name in arguments.only for x in (works.PROGRAMS if name == "programs" else [name])]
    if unknown := set(arguments.only) - set(names):
        parser.error(f"unknown work: {', '.join(sorted(unknown))}")
    if not arguments.models and set(arguments.only) & set(works.MODELS):
        parser.error("the MLPerf Tiny models need --models DIR")
    arguments.only = arguments.only or names
    arguments.target = arguments.target or works.TARGETS
    if missing := {tool for target in arguments.target for tool in missing_tools(target)}:
        parser.error(f"not installed: {', '.join(sorted(missing))}; `barejax doctor` names the packages")
    return arguments


def _log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _measure(arguments: argparse.Namespace) -> Figures:
    figures: Figures = {"works": {}, "peers": {}, "scaling": {}}
    for name in arguments.only:
        if name == "scaling":
            for case in () if arguments.check else scaling.CASES:
                figures["scaling"][case] = scaling.scaling_figures(case)
                _log(f"{case}: {figures['scaling'][case]}")
        elif name in works.MODELS and not arguments.models:
            _log(f"{name}: left out, as --models is not given")
        else:
            is_model = name in works.MODELS
            work = works.model(name, arguments.models) if is_model else works.workload(name)
            for target in arguments.target if is_model else [works.MAIN_TARGET]:
                figures["works"].setdefault(name, {})[target] = works.figures(work, target)
                _log(f"{name} on {target}: {figures['works'][name][target]}")
            if is_model and works.MAIN_TARGET in arguments.target:
                figures["works"][name][works.LEAST_MEMORY] = works.figures(work, works.MAIN_TARGET, "memory")
            if not (is_model or arguments.no_peers or arguments.check):
                figures["peers"][name] = peer_figures(work)
                _log(f"{name}, peer: {figures['peers'][name]}")
    return figures


def _record(figures: Figures, recorded: Figures) -> None:
    """What this run left out keeps its earlier figures."""
    for name, targets in figures["works"].items():
        recorded["works"].setdefault(name, {}).update(targets)
    recorded |= {"peers": figures["peers"], "scaling": figures["scaling"] or recorded["scaling"]}
    RECORD.write_text(json.dumps(recorded, indent=2) + "\n")
    PAGE.write_text(tables.with_tables(PAGE.read_text(), recorded))
    CHART.write_text(tables.chart(recorded))


def main() -> int:
    arguments, recorded = _arguments(), json.loads(RECORD.read_text())
    os.environ["BAREJAX_CACHE"] = "off"  # or compile times would be those of a look-up
    figures = _measure(arguments)
    figures["peers"] = recorded["peers"] | figures["peers"]
    print("\n\n".join(filter(None, (table(figures) for table in tables.TABLES.values()))))
    if arguments.record:
        _record(figures, recorded)
    if arguments.check and (worse := regressions(figures["works"], recorded["works"])):
        _log("\n".join([*worse, "If this is meant, record the new figures with --record."]))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
