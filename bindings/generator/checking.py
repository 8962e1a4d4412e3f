"""What mpiexec --check adds to an entry point."""

from arguments import Argument
from table import Variant


def around(variant: Variant, arguments: list[Argument], call: list[str]) -> list[str]:
    del variant, arguments
    return call
