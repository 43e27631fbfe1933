"""Every check, and how what they find is put together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from r2rise.faults import agreement, behaviour, cameras, recording
from r2rise.faults.expectations import Expectations
from r2rise.faults.outliers import UNJUDGED
from r2rise.faults.result import FLAG, Fault
from r2rise.faults.signals import Signals
from r2rise.faults.tasks import apparent_tasks, labelled_tasks

# One fault trips several checks: a frozen sensor also ends in a jump, and makes the actions look wrong.
# Of those that overlap, the first here gives the reason.
CAUSES = ("missing", "copy", "frozen", "noise", "redo", "pause", "lag", "unfinished", "late start", "jump")
# Most faults also show as these, over a window that blurs their edges.
SYMPTOMS = ("mismatch", "off course", "unexpected")
CAMERA_KINDS = ("blank camera", "swapped cameras", "frozen camera", "moved camera")


def suspects(
    signals: Signals, expected: Expectations, labels: np.ndarray, footage: Mapping[str, cameras.Footage]
) -> Iterator[Fault]:
    # Episodes with the same broken sensor look like a task of their own, so only labels excuse a recording's faults.
    labelled = labelled_tasks(labels, rare=0)
    apparent = apparent_tasks(signals, labelled_tasks(labels, rare=UNJUDGED))
    yield from recording.copies(signals)
    yield from recording.frozen(signals, labelled, expected)
    yield from recording.noise(signals, labelled)
    yield from recording.jumps(signals, labelled)
    yield from agreement.lag(signals, labelled, expected)
    yield from agreement.mismatch(signals, labelled, expected)
    yield from agreement.surprise(signals, apparent, expected)
    yield from behaviour.pauses(signals, apparent)
    yield from behaviour.redos(signals, apparent)
    yield from behaviour.off_course(signals, apparent)
    yield from behaviour.incomplete(signals, apparent, expected)
    yield from cameras.blank(signals, footage)
    yield from cameras.frozen(signals, labelled, footage)
    yield from cameras.misplaced(signals, labelled, footage)


def merged(faults: Iterable[Fault], window: int) -> list[Fault]:
    """Flagged faults that overlap become one, with the likeliest cause's reason. A camera's are kept apart."""
    result, flagged = [], defaultdict(list)
    for fault in faults:
        if fault.suspicion < FLAG:
            result.append(fault)
        else:
            flagged[fault.episode, fault.kind in CAMERA_KINDS].append(fault)
    for found in flagged.values():
        groups: list[list[Fault]] = []
        for fault in sorted(found):
            if groups and fault.start <= max(other.stop for other in groups[-1]):
                groups[-1].append(fault)
            else:
                groups.append([fault])
        result += [_as_one(group, window) for group in groups]
    return sorted(result)


def _as_one(faults: list[Fault], window: int) -> Fault:
    worst = max(fault.suspicion for fault in faults)
    # A check that barely fired, or fired on a small part of the stretch, does not explain it.
    strong = [fault for fault in faults if fault.suspicion >= worst / 2]
    longest = max(fault.stop - fault.start for fault in strong)
    wide = [fault for fault in strong if fault.stop - fault.start + window >= 0.3 * longest]
    cause = min(wide, key=lambda fault: ((*CAUSES, *SYMPTOMS, *CAMERA_KINDS).index(fault.kind), -fault.suspicion))
    sharp = [fault for fault in faults if fault.kind not in SYMPTOMS or fault.kind == cause.kind]
    return cause._replace(start=sharp[0].start, stop=max(fault.stop for fault in sharp), suspicion=worst)
