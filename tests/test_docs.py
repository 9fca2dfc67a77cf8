"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/plugins.md", "docs/zoo.md"])
def test_examples(page, plugin, cli):
    """Blocks marked bash and python, in a folder with a `my.csv`."""
    size = np.random.default_rng(0).lognormal(size=60)
    pd.DataFrame(
        {"size": size, "mass": np.where(size < 3, size + np.sin(9 * size), np.nan)}
    ).to_csv("my.csv", index=False)
    for line in "".join(blocks(page, "bash")).splitlines():
        program, *words = shlex.split(line, comments=True)
        assert (program, cli(*words)[0]) == ("flowzoo", 0), line
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    flow = names["flow"]
    assert flow.log_prob(flow.sample(5)).isfinite().all()


def test_the_tutorial_shows_the_example_package():
    """tests/test_release.py installs and runs that package."""
    page, package = (ROOT / "docs/tutorial.md").read_text(), ROOT / "plugins/example"
    shown = dict(re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL | re.MULTILINE))
    files = [path for ending in ("py", "yaml", "toml") for path in package.rglob(f"*.{ending}")]
    assert shown == {path.relative_to(package).as_posix(): path.read_text() for path in files}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
