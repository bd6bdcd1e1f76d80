"""Every example in the README and the manual runs.

A page's ``python``, ``sh`` and ``cypher`` blocks run in order in an empty directory, the Python ones in one namespace.
A page that uses Neo4j gets the session's server, with an empty database, in NEO4J_URI and the like.

Two kinds of shell line are skipped: ``SETUP_COMMANDS``, since the tests run inside the environment that they create,
and the demo, which tests/cli/test_demo.py and .ci/wheel run. Anything else that must not run is in a ``text`` block.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from graphclust.cli.app import app
from graphclust.cli.error_handling import EXIT_CODES
from graphclust.cli.file_options import FileOptions
from graphclust.cli.options import format_flag
from graphclust.registry import METHODS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
EXECUTED_LANGUAGES, DISPLAYED_LANGUAGES = (
    {"python", "sh", "cypher"},
    {"text", "json", "csv", "properties", "yaml", "toml", "mermaid", "math"},
)
SETUP_COMMANDS = (
    r"make|git clone|cd graphclust|(\S*/)?pip|python3? -m (pip|venv)|(\.|source) \S*activate|(sudo )?apt(-get)?"
)
SKIPPED_LINE = re.compile(rf"^\s*({SETUP_COMMANDS}|(\S*/)?graphclust demo)\b.*$", re.MULTILINE)


def list_code_blocks(page):
    """Return the line, language and code of each block."""
    text = page.read_text(encoding="utf-8")
    return [
        (text.count("\n", 0, match.start(3)), match[2], textwrap.dedent(match[3])) for match in BLOCK.finditer(text)
    ]


def run_shell(code, location):
    script = SKIPPED_LINE.sub("", code)
    process = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert process.returncode == 0, f"{location}\n{script}\n{process.stderr}"


def list_examples(page):
    return [block for block in list_code_blocks(page) if block[1] in EXECUTED_LANGUAGES]


def uses_neo4j(page):
    return any(language == "cypher" or "neo4j" in code.lower() for _, language, code in list_examples(page))


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=[pytest.mark.neo4j] * uses_neo4j(page)) for page in PAGES]
)
def test_page_examples_run(page, tmp_path, monkeypatch, request):
    assert {language for _, language, _ in list_code_blocks(page)} <= EXECUTED_LANGUAGES | DISPLAYED_LANGUAGES, (
        "a block's language says whether it runs"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if uses_neo4j(page):
        driver = request.getfixturevalue("driver")
        for name, value in request.getfixturevalue("server").environment.items():
            monkeypatch.setenv(name, value)
    namespace = {"__name__": "example"}
    for line, language, code in list_examples(page):
        if language == "python":
            exec(compile("\n" * line + code, str(page), "exec"), namespace)
        elif language == "sh":
            run_shell(code, f"{page.name}, line {line}")
        else:
            with driver.session(database="neo4j") as session:
                for statement in filter(str.strip, re.split(r";[ \t]*(?://.*)?$", code, flags=re.MULTILINE)):
                    session.run(statement).data()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    prose = re.sub("`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = [target for target in re.findall(r"\]\(([^)#\s]+)", prose) if "://" not in target]
    assert [target for target in targets if not (page.parent / target).exists()] == []


def format_method_reference():
    """Return the section of docs/python.md that follows from the registry.

    ``python tests/contract/test_docs.py`` prints it.
    """
    lines = []
    for method in METHODS.values():
        lines += [f"### {method.name}", "", f"`graphclust.{method.function_name}`: {method.summary}", ""]
        lines += ["| keyword | command line | meaning |", "| --- | --- | --- |"]
        for option in method.options:
            description = option.help + (" Required." if option.name in method.required_options else "")
            description += f" From: {', '.join(option.choices)}." if option.choices else ""
            flags = ", ".join(f"`{format_flag(name)}`" for name in (option.alias, option.name) if name)
            lines.append(f"| `{option.name}` | {flags} | {description} |")
        lines.append("")
    return "\n".join(lines)


def test_method_reference_matches_registry():
    assert (ROOT / "docs/python.md").read_text(encoding="utf-8").endswith(format_method_reference()), (
        format_method_reference.__doc__
    )


def test_pages_name_every_command_file_option_and_exit_code():
    commands, files = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("command-line.md", "files.md"))
    expected = [f"`graphclust {command.callback.__name__}" for command in app.registered_commands]
    assert [text for text in expected + [f"| {code} |" for code in EXIT_CODES.values()] if text not in commands] == []
    assert [option.name for option in FileOptions.parameters() if f"`{format_flag(option.name)}" not in files] == []


if __name__ == "__main__":
    print(format_method_reference(), end="")
