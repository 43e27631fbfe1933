"""Running one job: its log, its GPU, and turning what goes wrong into a message."""

import argparse
import logging
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from r2rise import usercode
from r2rise.errors import ERROR_PREFIX, WAITING_PREFIX, WARNING_PREFIX, DamagedCacheError, InputError, explained
from r2rise.files import content_digest, remove, write_json
from r2rise.pipeline.code import require_unchanged
from r2rise.pipeline.jobs import demos, findings, present, retrains
from r2rise.pipeline.jobs.environment import claim_gpu
from r2rise.pipeline.layout import STUDY_FILE, WARM_ADDRESS
from r2rise.pipeline.nodes import RECORD, BatchNode, Node
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.publish import publish
from r2rise.pipeline.shards import Shard
from r2rise.scoring.external_table import AwaitingScoresError

# Each takes the node whose files it makes, and the job's threads.
FUNCTIONS: dict[str, Callable[[Any, int], None]] = {
    "train_expert": demos.train_expert,
    "record_demos": demos.record_demos,
    "import_demos": demos.import_demos,
    "import_rollouts": demos.import_rollouts,
    "play_at_random": retrains.play_at_random,
    "reduce": findings.reduce,
    "export": findings.export,
    "showcase": present.showcase,
    "draw_figure": present.draw_figure,
    "write_report": present.write_report,
}


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("function", choices=[*FUNCTIONS, "retrain", "publish"])
    parser.add_argument("key", nargs="?")
    parser.add_argument("shard", nargs="*", type=int)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--log", type=Path, required=True)
    return parser.parse_args(arguments)


def execute(plan: Plan, call: argparse.Namespace) -> int:
    """The exit status. After a failure, the log ends with its cause."""
    call.log.parent.mkdir(parents=True, exist_ok=True)
    with call.log.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", force=True)
    for name in (STUDY_FILE, WARM_ADDRESS):
        os.environ.pop(name, None)  # the user's code may run a study of its own
    warnings = logging.StreamHandler()
    warnings.setFormatter(logging.Formatter(f"{WARNING_PREFIX}%(message)s"))
    warnings.addFilter(lambda record: record.levelno == logging.WARNING)
    logging.getLogger("r2rise").addHandler(warnings)
    started, prefix, message = time.perf_counter(), ERROR_PREFIX, None
    try:
        if call.function == "publish":
            print(*publish(plan.folder, plan.edition), sep="\n")
        else:
            _make(plan, plan.nodes[call.key], call)
            logging.info("finished in %.2f s", time.perf_counter() - started)
    except AwaitingScoresError as error:
        prefix, message = WAITING_PREFIX, str(error)
    except InputError as error:
        if error.__cause__:
            logging.error("the job failed", exc_info=error.__cause__)
        message = str(error)
    except DamagedCacheError as error:
        message = _discard(plan, error)
    except SystemExit as error:
        logging.exception("the job failed")
        message = f"the study's own code called sys.exit({error.code!r})."
    except Exception as error:
        logging.exception("the job failed")
        message = explained(error)
    sys.stdout.flush()
    if message:
        print(f"{prefix}{message}", file=sys.stderr, flush=True)
    return 1 if message else 0


def _make(plan: Plan, node: Node, call: argparse.Namespace) -> None:
    record = {"settings": node.settings, "parents": [parent.key for parent in node.parents], "code": node.code}
    write_json(node / RECORD, record)
    require_unchanged(node.code, plan.study.code)
    if plan.study.prelude:
        usercode.import_module(plan.study.prelude)
    alone = isinstance(node, BatchNode) and node.experiment.is_command
    with claim_gpu(plan.config.device if node.uses_gpu else "cpu", plan.cache / "gpus", alone=alone):
        if isinstance(node, BatchNode):
            retrains.retrain(node, Shard(*call.shard))
            return
        FUNCTIONS[call.function](node, call.threads)
    # A table or a picture, unlike an npz, cannot show that it is damaged.
    write_json(node / RECORD, record | {"checksums": {name: content_digest(node / name) for name in node.published}})
    try:
        require_unchanged(node.code, plan.study.code)
    except InputError:
        node.discard()
        raise


def _discard(plan: Plan, error: DamagedCacheError) -> str:
    """Make way for recomputing a damaged file, and say so."""
    if not error.path.is_relative_to(plan.cache):
        return f"{error}. Install r2rise again."
    remove(error.path)
    for node, file in plan.published.values():
        if node / file == error.path:
            node.discard()
    return f"{error}. It has been removed: run the same command again to recompute it."
