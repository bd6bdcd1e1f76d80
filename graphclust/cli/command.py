"""The decorator that every command shares: option groups, progress display and error handling."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, get_type_hints

import typer
lazy from numba.core import event

from graphclust.cli import terminal
from graphclust.cli.error_handling import exit_on_error, rewrite_keywords

_Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print no progress and no notes.")]


class OptionGroup:
    """Options that several commands take. Subclass it as a dataclass whose fields are annotated for Typer."""

    @classmethod
    def parameters(cls) -> list[inspect.Parameter]:
        """Return the options as keyword parameters of the constructor."""
        return _list_parameters(cls)


def build_parameter(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    """Return a keyword-only parameter for a generated signature."""
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _list_parameters(function: Any) -> list[inspect.Parameter]:
    hints = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    return [build_parameter(name, hints[name], parameter.default) for name, parameter in parameters.items()]


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Wrap a function as a command, with ``--quiet``. Apply it below ``@app.command()``.

    A parameter annotated with an ``OptionGroup`` expands to that group's options, and receives an instance.
    """
    declared = _list_parameters(function)
    groups = {p.name: p.annotation for p in declared if OptionGroup in getattr(p.annotation, "__mro__", ())}
    expanded = {p.name: groups[p.name].parameters() if p.name in groups else [p] for p in declared}
    parameters = [*(p for group in expanded.values() for p in group), build_parameter("quiet", _Quiet, False)]

    @functools.wraps(function)
    def run_command(quiet: bool = False, **values: Any) -> None:
        with exit_on_error(), terminal.show_progress(quiet), _announce_compilation(), _print_warnings():
            instances = {name: groups[name](**{p.name: values.pop(p.name) for p in expanded[name]}) for name in groups}
            function(**values, **instances)

    run_command.__dict__["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


@contextmanager
def _announce_compilation() -> Iterator[None]:
    class CompilationListener(event.Listener):
        is_announced = False

        def on_start(self, _: Any) -> None:
            if not self.is_announced:
                self.is_announced = True
                terminal.print_note("Compiling for this machine. This happens once: later runs start at once.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", CompilationListener()):
        yield


@contextmanager
def _print_warnings() -> Iterator[None]:
    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        terminal.print_warning(f"Warning: {rewrite_keywords(str(message))}")

    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        yield
