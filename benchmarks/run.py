"""Run the benchmarks, and write their tables and plot into the docs."""

import argparse
import re
import time
from pathlib import Path

import against_peers
import evidence
import fast_paths
import mixed
import on_its_own
import outliers
import posteriors
import questions
import regression
import sweep
import tables
import torch
from timing import machine

DOCS = Path(__file__).parents[1] / "docs"


def peers(options):
    found = against_peers.results(options)
    (options.out / "images").mkdir(parents=True, exist_ok=True)
    against_peers.plot(found, options.out / "images/speed.png")
    return against_peers.as_table(found)


PARTS = {
    "peers": peers,
    "inverses": on_its_own.inverses,
    "overheads": on_its_own.overheads,
    "growth": on_its_own.growth,
    "nodes": on_its_own.nodes,
    "compiling": on_its_own.compiling,
    "fast-paths": fast_paths.fast_paths,
    "python": sweep.python,
    "commands": sweep.commands,
    "tables": tables.compare,
    "mixed": mixed.compare,
    "regression": regression.compare,
    "questions": questions.compare,
    "outliers": outliers.tables,
    "odd-images": outliers.images,
    "evidence": evidence.compare,
    "posteriors": posteriors.compare,
    "oscillator": posteriors.against_grid,
}
PAGES = {"tables": "models.md", "mixed": "any-order.md", "regression": "ensemble.md"}
PAGES |= dict.fromkeys(["questions", "outliers", "odd-images"], "questions.md")
PAGES |= dict.fromkeys(["posteriors", "oscillator", "evidence"], "posteriors.md")


def read(page):
    return (page if page.exists() else DOCS / page.name).read_text()


def write(page, part, text):
    """Replace what stands between the part's two marks."""
    content = read(page)
    marked = re.compile(f"(<!-- {part} -->).*?(<!-- end -->)", re.DOTALL)
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(marked.sub(lambda marks: f"{marks[1]}\n{text}\n{marks[2]}", content))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--quick", action="store_true", help="a few minutes' form")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, default=DOCS, help="the folder of the page")
    parser.add_argument("--models", nargs="+", help="for the parts python and tables")
    parser.add_argument("--sizes", nargs="+", type=int, help="dimensions, for the part python")
    parser.add_argument(
        "--tables",
        nargs="+",
        type=Path,
        default=[],
        help="folders with train.csv, val.csv and test.csv, for the part tables",
    )
    parser.add_argument(
        "--mixed", nargs="+", type=Path, default=[], help="CSV files, for the part mixed"
    )
    parser.add_argument("--questions", nargs="+", type=Path, default=[], help="CSV files, likewise")
    parser.add_argument(
        "--regression",
        nargs="+",
        type=Path,
        default=[],
        help="folders of published splits, or FILE:COLUMN, for the part regression",
    )
    parser.add_argument(
        "--outliers", type=Path, help="the folder of ADBench's classical sets, for that part"
    )
    parser.add_argument(
        "--odd-images",
        type=Path,
        help="a data.root for MNIST and Fashion-MNIST, for that part",
    )
    parser.add_argument("--posteriors", type=Path, help="sbibm's wheel, for the part posteriors")
    parser.add_argument("--peers", nargs="+", choices=tables.PEERS, default=[*tables.PEERS][:4])
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    options.rounds = 1 if options.quick else 5
    about = machine(options.device) + ("; the quick form" if options.quick else "")
    footer = f"*{about}; {time.strftime('%Y-%m-%d')}.*"
    have_data = [part for part in PARTS if vars(options).get(part.replace("-", "_"), True)]
    if lacking := set(options.parts) - set(have_data):
        parser.error("the part {0} needs --{0}".format(*lacking))
    for part in options.parts or have_data:
        torch.manual_seed(0)
        text = PARTS[part](options)
        print(f"{part}\n{text}\n\n{footer}\n", flush=True)
        page = options.out / PAGES.get(part, "performance.md")
        if part in PAGES or not options.parts:  # all that the page's footer speaks for
            write(page, "machine", footer)
        elif not re.search(rf"<!-- machine -->\n\*{re.escape(about)}; \d", read(page)):
            text += f"\n\n{footer}"  # the page's other tables are from another setup
        write(page, part, text)
