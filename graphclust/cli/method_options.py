"""The choice of a method and its options, generated from the registry."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

lazy from distributed import Client

from graphclust.cli.command import OptionGroup, build_parameter
from graphclust.cli.options import build_option_parameter, declare_option, format_flag, parse_option
from graphclust.core import validation
from graphclust.core.errors import InputError, SetupError
from graphclust.core.options import Option
from graphclust.registry import METHODS, get_method
lazy from graphclust.runtime import parallel

DEFAULT_METHOD = "forest"

_SCHEDULER_TIMEOUT_SECONDS = 10  # sufficient for a slow network, while a mistyped address still fails soon


class MethodOptions(OptionGroup):
    """A method, its options, and the threads or machines that run it.

    Attributes
    ----------
    method : Method
        The entry of the registry.
    options : dict
        The options that were passed, under their full names. Columns and files are still names.
    """

    def __init__(self, method: str, threads: int | None, scheduler: str | None, **values: Any) -> None:
        self.method = get_method(method.lower())
        self.n_threads = None if threads is None else validation.validate_integer("--threads", threads, 1)
        self.scheduler = scheduler
        self.options: dict[str, Any] = {}
        for name, value in values.items():
            if value in (None, []):
                continue
            options_by_method = _index_options()[name]
            if not (option := options_by_method.get(self.method.name)):
                raise InputError(
                    f"The {self.method.name} method has no {format_flag(name)}. "
                    f"It belongs to --method {' or '.join(options_by_method)}."
                )
            if option.name in self.options:
                flags = f"{format_flag(option.name)} and {format_flag(option.alias or name)}"
                raise InputError(f"{flags} are the same option. Pass only one.")
            self.options[option.name] = parse_option(option, value)
        for name in self.method.required_options - self.options.keys():
            option = self.method.get_option(name)
            raise InputError(f"The {self.method.name} method needs {format_flag(option.alias or name)}: {option.help}")

    @classmethod
    def parameters(cls) -> list[inspect.Parameter]:
        method_help = f"One of: {', '.join(METHODS)}. The default is {DEFAULT_METHOD}."
        method = declare_option("Method", "NAME", method_help, "--method", "-m")
        threads = declare_option("Machines", "N", "The number of threads. The default is every core.")
        scheduler = declare_option("Machines", "ADDRESS", "Send the work to the workers of this dask scheduler.")
        return [
            build_parameter("method", Annotated[str, method], DEFAULT_METHOD),
            *(
                build_option_parameter(name, next(iter(options.values())), "Method", _format_method_help(options))
                for name, options in _index_options().items()
            ),
            build_parameter("threads", Annotated[int | None, threads]),
            build_parameter("scheduler", Annotated[str | None, scheduler]),
        ]

    def list_values(self, *kinds: str) -> list[str]:
        """Return all names that were passed to the options of these kinds."""
        values = [value for name, value in self.options.items() if self.method.get_option(name).kind in kinds]
        return [name for value in values for name in ([value] if isinstance(value, str) else value)]

    @contextmanager
    def use_resources(self) -> Iterator[None]:
        """Run the block on the chosen threads or dask cluster."""
        with ExitStack() as stack:
            if self.n_threads:
                stack.enter_context(parallel.threads(self.n_threads))
            if self.scheduler:
                stack.enter_context(parallel.use_dask_client(stack.enter_context(_connect_dask(self.scheduler))))
            yield


def _index_options() -> dict[str, dict[str, Option]]:
    """Map each option name and alias to the declarations of the methods that take it."""
    index: dict[str, dict[str, Option]] = {}
    for method in METHODS.values():
        for option in method.options:
            for name in filter(None, (option.alias, option.name)):
                index.setdefault(name, {})[method.name] = option
    return index


def _format_method_help(options_by_method: dict[str, Option]) -> str:
    """Name the methods that take an option, with a help text of their own where its kind differs."""
    first_kind = next(iter(options_by_method.values())).kind
    methods = [method for method, option in options_by_method.items() if option.kind == first_kind]
    others = [f"{option.help} ({method})" for method, option in options_by_method.items() if method not in methods]
    return " ".join([f"({', '.join(methods)})", *others])


def _connect_dask(address: str) -> Any:
    try:
        return Client(address, timeout=_SCHEDULER_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError:
        raise SetupError("--scheduler needs dask.distributed. Install graphclust with its extra 'cluster'.") from None
    except (OSError, ValueError) as error:
        raise SetupError(f"No dask scheduler answers at {address!r}: {error}") from error
