"""Write the part of a dataset that a list keeps."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", nargs="+", help="the demonstrations, as `demos` named them")
    parser.add_argument("list", type=Path, help="curated.csv, the report's download, or an audit's episodes.csv")
    parser.add_argument("out", type=Path, help="a new file or folder")
    parser.add_argument(
        "--format", default="source", help="as for curation.export (default: source, the dataset's own layout)"
    )


def run(options: argparse.Namespace) -> None:
    from r2rise.data.export import export_list

    print(export_list(options.dataset, options.list, options.out, options.format))
