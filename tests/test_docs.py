"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from tests import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_in(text):
    """The words of each command on the fixtures, and the status that it should exit with."""
    for line in text.replace("\\\n", " ").splitlines():
        command = re.search(r"(?:^|\$ |\.venv/bin/)codep (.*fixtures/.*)", line)
        # A cluster of the reader's own is not to be had here.
        if command and "tcp://" not in line:
            yield shlex.split(command[1], comments=True), 4 if "# exits with 4" in line else 0


def examples(page):
    """In order: each Python block, and each command."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        yield from [block] if language == "python" else commands_in(block)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name
)
def test_examples_run(page, codep, fixtures):
    Path("fixtures").symlink_to(fixtures)
    names = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
        else:
            words, status = example
            result = codep(*words)
            assert result.exit_code == status, (words, result.stderr)


def test_ci_runs_the_readme_s_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", PAGES[0].read_text(), re.M)
    assert command in (ROOT / ".ci" / "run").read_text()


def test_the_reference_matches_the_help():
    assert reference.PAGE.read_text() == reference.reference(), "run python -m tests.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]+)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / name
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{name}#{anchor}"
