"""Print what a dataset holds."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="a file or folder of demonstrations")


def run(options: argparse.Namespace) -> None:
    from r2rise.data.inspect import describe

    print(describe(options.dataset))
