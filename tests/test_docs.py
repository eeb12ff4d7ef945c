import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

import chla_cloud as cc
from chla_cloud.cli import app
from chla_cloud.sources.providers import Provider

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_job_page_has_every_key_with_its_default_and_every_command():
    page = (DOCS / "job.md").read_text(encoding="utf-8")
    assert all(f"| `{key}` |" in page for key in cc.Job.model_fields)
    assert all(
        f"`chla {command.name or command.callback.__name__}" in page for command in app.registered_commands
    )
    required = yaml.safe_load(blocks("job.md", "yaml")[0])
    defaults = {
        key: yaml.safe_load(value)
        for key, value in re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", page, re.MULTILINE)
    }
    assert cc.Job(**required, **defaults) == cc.Job(**required, matchup={"min_valid": 5})


def test_the_job_page_has_every_option():
    rows = re.findall(r"^\| `chla (\w+)(.*?)`", (DOCS / "job.md").read_text(encoding="utf-8"), re.MULTILINE)
    for name, command in typer.main.get_command(app).commands.items():
        options = {
            option for parameter in command.params for option in parameter.opts if option.startswith("--")
        }
        usages = " ".join(usage for own, usage in rows if own == name)
        assert set(re.findall(r"--[\w-]+", usages)) == options - {"--json"}, name


def test_the_python_reference_has_every_name_with_true_arguments():
    reference = (DOCS / "python.md").read_text(encoding="utf-8").partition("## Reference")[2]
    calls = dict(reversed(re.findall(r"`(\w+)(?:\((.*?)\))?`", reference)))
    for name in cc.__all__:
        arguments = [argument for argument in calls[name].split(", ") if argument]
        assert not arguments or set(arguments) <= inspect.signature(getattr(cc, name)).parameters.keys(), name


def test_every_link_leads_somewhere():
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], (
                    page.name
                )


def test_the_provider_example_is_valid():
    assert Provider(**yaml.safe_load(blocks("catalogs.md", "yaml")[0])).assets == {"red": "rouge"}


@pytest.mark.xdist_group("demo")
def test_the_python_pages_run(demo):
    code = "\n".join(
        [*blocks("python.md", "python"), *blocks("report.md", "python"), "print(*verdicts.verdict)"]
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=demo.parent, capture_output=True, text=True)
    assert done.stdout.split() == ["rising", "falling", "inconclusive"], done.stderr
