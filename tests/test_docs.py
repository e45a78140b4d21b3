"""The manual's commands work, and its tables leave nothing out."""

import dataclasses
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.logs import command
from trainlog_export import Result, registry
from trainlog_export.cli.arguments import parser
from trainlog_export.sync.mark import Mark

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def examples():
    Path("examples").symlink_to(ROOT / "examples")


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_commands_parse_and_those_on_the_examples_run(path):
    for line in re.findall(r"(?m)(?:^|`|\.venv/bin/)trainlog-export ((?!SOURCE)[^`\n]* --[^`\n]*)", path.read_text()):
        arguments = shlex.split(line, comments=True)
        given = parser().parse_intermixed_args(arguments)
        if all(Path(source).exists() for source in given.sources) and not given.follow:
            done = command(*arguments)
            assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def test_the_python_examples_run():
    (documented,) = re.findall(r"```python\n(.*?)```", page("reference.md"), re.DOTALL)
    for arguments in (["-c", documented], ["examples/backfill.py"]):
        assert "sft-lr1e-4" in subprocess.check_output([sys.executable, *arguments], text=True)


def test_every_option_field_and_format_is_documented():
    def missing(names, text):
        return [name for name in names if not re.search(rf"`{re.escape(name)}[` ]", text)]

    flags = set(re.findall(r"--[a-z-]+", parser().format_help()))
    assert not missing([*flags, *Result("", "", "failed").as_dict()], page("reference.md"))
    assert not missing([field.name for field in dataclasses.fields(Mark)], page("identity.md"))
    assert not missing(registry.sources()["logs"].formats(), page("formats.md"))


def test_the_source_in_the_manual_is_the_example_plugin():
    assert (ROOT / "examples/plugin/trainlog_curves.py").read_text() in page("plugins.md")
