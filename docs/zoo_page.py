"""Write pretrained.md from zoo_weights.json, and draw its pictures: python docs/zoo_page.py"""

import json
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parent
MODELS = json.loads((DOCS.parent / "zoo_weights.json").read_text())["models"]

HEAD = """\
# Pretrained models

These come with every install: `flowzoo.load(NAME)`, or `flowzoo sample NAME`. Each figure was
measured on the stored file and the data's test split. [The zoo](zoo.md) says how to verify them.
`python docs/zoo_page.py` writes this page from `zoo_weights.json`.
"""


def figure(test):
    nats = f"{test['log_prob']:.3f} ± {test['stderr']:.3f} nats per row"
    if "bits_per_dim" in test:
        return (
            f"{test['bits_per_dim']:.3f} bits/dim, or {test['log_prob_0_1']:.1f} nats with pixels "
            "in [0, 1]"
        )
    return nats + (f"; KL from the true density {test['kl']:.3f}" if "kl" in test else "")


def section(entry):
    facts = {
        "Test": f"{figure(entry['test'])}, on {entry['test']['rows']:,} rows",
        "Size": f"{entry['parameters']:,} parameters in {entry['size'] / 1e6:.2f} MB",
        "Data": entry["credit"],
        "Training": f"{entry['seconds']:.0f} s on {entry['hardware']}",
        "Train it again": f"`flowzoo fit {entry['recipe']}`",
    }
    rows = "".join(f"| {title} | {fact} |\n" for title, fact in facts.items())
    name = entry["name"]
    return (
        f"\n## {name}\n\n| Model | `{entry['model']}` |\n|---|---|\n{rows}\n"
        f"![Samples of {name}](images/zoo/{name}.png)\n"
    )


def page():
    return HEAD + "".join(map(section, MODELS))


if __name__ == "__main__":
    (DOCS / "pretrained.md").write_text(page())
    for entry in MODELS:
        count = "40" if "bits_per_dim" in entry["test"] else "5000"
        words = [
            entry["name"],
            "--seed=0",
            "-n",
            count,
            "-o",
            DOCS / f"images/zoo/{entry['name']}.png",
        ]
        subprocess.run([sys.executable, "-m", "flowzoo", "sample", *words], check=True)
