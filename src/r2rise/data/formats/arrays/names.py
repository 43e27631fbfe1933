"""The one table of what the field calls its arrays."""

import enum
import functools
import re

EPISODES, POSITIONS = "(episodes?|ep|traj|trajectory)", "(_ind(ex|ices)|_idxs?)?"


class Role(enum.Enum):
    """Each value matches a whole name, in lower case and with underscores between its words."""

    OBSERVATION = "obs|observations?|obses|obss"
    NEXT_OBSERVATION = "next_?(obs|observations?|obses|states?)|(obs|observations?|states?)_next|new_(obs|states?)"
    # The observation, if nothing has one of the names above.
    STATE = "states?"
    ACTION = "(expert_)?(actions?|acts?|acs)"
    REWARD = "(next_)?(rewards?|rews?)"

    # Arrays that say exactly where every episode lies.
    START = f"{EPISODES}_(starts?|begins?){POSITIONS}|is_(first|start)|starts|firsts?|new_episode"
    END = f"{EPISODES}_ends?{POSITIONS}|ends|end_of_episode"
    LENGTH = f"({EPISODES}|path|seq)_(lengths?|lens?)|lengths?"
    EPISODE = "(episode|ep|eps|traj|trajectory|demo|rollout)(s|_?(index|indices|idx|ids?|number|num|no))?"
    # imitation's: where each episode but the first starts.
    SPLIT = "indices"
    # RLDS's: a last row that holds the final observation and a dummy action.
    CLOSING = "is_last"

    # Flags, each of which may mark only some of the ends.
    DONE = "(next_|is_|episode_)?dones?"
    TERMINAL = "(next_|is_)?(terminals?|terminateds?|terminations?)"
    TIMEOUT = "(next_|is_|time_?limit_)?(time_?outs?|timed_out|truncateds?|truncations?|truncs?)"
    # Starts again with each episode.
    STEP = "t|time|time_?stamps?|(time_?|episode_)?steps?|frame|(frame|step)_(index|idx|id|number)"

    # Which rows of stacked episodes are not padding.
    VALID = "masks?|valids?|attention_mask"
    RETURN = f"{EPISODES}_(returns?|rewards?)"
    SUCCESS = "(next_|is_)?success(es)?"
    BOOKKEEPING = (
        "infos?|metadata|index|indices|id|seeds?|discounts?|returns?|values?|advantages?|(action_)?log_?(probs?|p)"
        "|task(_index)?|unnamed_0|"
    )


ANY_ROLE = re.compile("|".join(f"(?P<{role.name}>{role.value})" for role in Role))
EXACT = (Role.START, Role.END, Role.LENGTH, Role.EPISODE, Role.SPLIT, Role.CLOSING)
FLAGS = (Role.DONE, Role.TERMINAL, Role.TIMEOUT)
# Folders that only sort arrays, as diffusion_policy's data/ and meta/ do.
FOLDERS = re.compile("^(data|meta|steps)/")
# An array with no role whose name has one of these words may mark episodes too.
BOUNDARY_WORDS = re.compile(
    r"(^|_)(ep|eps|episodes?|traj\w*|demo|rollout|dones?|terminal\w*|terminat\w+|trunc\w*|time_?outs?|resets?|"
    r"restarts?|first|last|starts|ends?|ended|over|finished|boundar\w+)(_|$)"
)
# Attributes that count an episode's or a file's frames.
FRAME_COUNTS = ("num_samples", "total", "total_steps")


@functools.lru_cache(2**16)
def plain(name: str) -> str:
    """`Episode Index`, `episodeIndex` and `episode.index` are all `episode_index`."""
    return re.sub(r"[\W_]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


@functools.lru_cache(2**16)
def role_of(path: str) -> Role | None:
    """An array inside a group, such as obs/image, has the group's role. So has a column such as observation.state."""
    path = FOLDERS.sub("", path)
    group, _, rest = path.partition("/")
    if plain(group) in ("info", "infos") and role_of(rest) in (Role.SUCCESS, Role.TIMEOUT):
        return role_of(rest)
    for name in (path, re.split("[/.]", path)[0]):
        if found := ANY_ROLE.fullmatch(plain(name)):
            return Role[str(found.lastgroup)]
    return None


def feature_name(path: str) -> str:
    """What `observation_keys` calls an array."""
    group, _, rest = (path := FOLDERS.sub("", path)).partition("/")
    return rest if rest and role_of(group) in (Role.OBSERVATION, Role.NEXT_OBSERVATION, Role.STATE) else path


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts demo_2 before demo_10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def renumbered(name: str, number: int) -> str:
    """The name with its last number replaced, and padded with zeros if it was."""
    if (found := re.search(r"\d+(?=\D*$)", name)) is None:
        return f"{name}_{number}"
    width = len(found[0]) if found[0].startswith("0") else 0
    return f"{name[: found.start()]}{number:0{width}}{name[found.end() :]}"
