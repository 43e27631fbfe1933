"""The r2rise command. Each subcommand is a module here, which imports nothing heavy until it runs."""

import argparse
import importlib
import sys

from r2rise import __version__
from r2rise.errors import ERROR_PREFIX, InputError, explained

COMMANDS = {
    "run": "run a study",
    "estimate": "print a study's retrains, hours, memory and disk",
    "audit": "rank a dataset's episodes by signs of faulty recording; needs no environment",
    "inspect": "print what a file of demonstrations holds",
    "export": "write a dataset without the frames that a list removes",
    "cache": "show what the cache holds, and remove what no current study uses",
}
EXAMPLES = """examples:
  r2rise run                                              the default study
  r2rise run --config env=Pendulum-v1 demos=my_demos.npz  your demonstrations
  r2rise run --configfile study.yaml                      a study file
  r2rise audit my_dataset                                 suspect episodes, with no simulator
"""


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="r2rise",
        description="Find which frames of your demonstrations help or hurt an imitation policy, by retraining.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if sys.argv[1:2] == [name]:
            importlib.import_module(f"r2rise.cli.{name}").add_arguments(command)
    options, others = parser.parse_known_args()
    if options.command == "run":
        options.for_snakemake = others
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        importlib.import_module(f"r2rise.cli.{options.command}").run(options)
    except InputError as error:
        sys.exit(f"{ERROR_PREFIX}{error}")
    except OSError as error:
        sys.exit(f"{ERROR_PREFIX}{explained(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
