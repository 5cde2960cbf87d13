"""The `tfwheels` program."""

from invoke import Program
from invoke.exceptions import Exit, ParseError

from tfwheels import __version__
from tfwheels.errors import BadInput
from tfwheels.tasks import namespace
from tfwheels.text import printable


class _Program(Program):
    def parse_tasks(self) -> None:
        try:
            super().parse_tasks()
        except ParseError as error:
            raise Exit(printable(f"error: {error}"), BadInput.exit_code) from None


def main() -> None:
    _Program(name="tfwheels", binary="tfwheels", version=__version__, namespace=namespace).run()
