"""The options that write the review queue of entity resolution."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from graphclust.cli import terminal
from graphclust.cli.command import OptionGroup
from graphclust.cli.options import declare_option
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.registry import METHODS, Method
lazy from graphclust.io.export import validate_table_format, write_table
lazy from graphclust.io.review import build_review_queue, validate_review_path


@dataclass(frozen=True)
class ReviewOptions(OptionGroup):
    """The file and the length of the review queue."""

    review: Annotated[
        Path | None, declare_option("Review", "FILE", "Write the pairs whose review would help most, as a table.")
    ] = None
    review_size: Annotated[int, declare_option("Review", "N", "The number of pairs for --review. Default: 40.")] = 40

    def validate(self, method: Method) -> None:
        """Check, before the work starts, that the queue can be written."""
        if self.review is None:
            return
        names = [name for name, other in METHODS.items() if any(o.kind == "decisions" for o in other.options)]
        if method.name not in names:
            raise InputError(f"The {method.name} method has no --review. It belongs to --method {' or '.join(names)}.")
        validation.validate_integer("--review-size", self.review_size, 1)
        validate_table_format(self.review)
        validate_review_path(self.review)

    def write_queue(self, result: Any, records: Any) -> None:
        """Write the queue of an ``EntityResult`` or a ``StoredRun``, if requested. ``records`` is indexed by key."""
        if self.review is not None:
            queue = build_review_queue(result.select_review_pairs(self.review_size), records)
            write_table(queue, self.review)
            terminal.print_note(
                f"Wrote {len(queue):,} pairs to {self.review}. Enter yes or no in its column 'decision'."
            )
