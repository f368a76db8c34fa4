"""Every Python example in the manual runs, page by page, and every link in it leads somewhere."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jaxrj

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore:NOT CONVERGED after 16 chains × 100 draws")  # cut short on purpose
@pytest.mark.filterwarnings("error::jaxrj.ConvergenceWarning")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec", dont_inherit=True), names)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts_exist(page):
    text = page.read_text()
    targets = [page.parent / link for link in re.findall(r"\]\((?!http)([\w./-]+)[)#]", text)]
    targets += [ROOT / script for script in re.findall(r"experiments/\w+\.py", text)]
    assert [target for target in targets if not target.exists()] == []


def test_the_api_page_has_every_public_name():
    named = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs" / "api.md").read_text()))
    public = set(jaxrj.__all__).union(*(getattr(getattr(jaxrj, n), "__all__", ()) for n in jaxrj.__all__))
    assert public - named == set()
