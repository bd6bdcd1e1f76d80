"""Run a command in this process."""

import json

from typer.testing import CliRunner

from graphclust.cli.app import app


def run_cli(*arguments, stdin=None):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], input=stdin)


def run_cli_json(*arguments):
    """Return the JSON document of a command that must succeed."""
    process = run_cli(*arguments, "--json")
    assert process.exit_code == 0, process.stderr
    return json.loads(process.stdout)
