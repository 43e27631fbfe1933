rule retrain_masks:
    """For the map: train and score a policy for each random mask of a shard."""
    input:
        demos=study.files("recorded", "imported"),
        expert_or_rollouts=study.files("expert", "rollouts"),
    output:
        "results/.cache/retrains/{key}/{start}-{stop}.npz",
    log:
        "results/.cache/retrains/{key}/{start}-{stop}.txt",
    wildcard_constraints:
        key=r"map-[\w-]+",
    priority: study.priority
    conda:
        CONDA
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
        gpu=study.gpus,
    params:
        job=JOB,
    shell:
        "{params.job:q} retrain {wildcards.key} {wildcards.start} {wildcards.stop} --log {log}"


# Rounds that refine the map, then heats in which rankings and cuts race.
use rule retrain_masks as retrain_search with:
    input:
        demos=study.files("recorded", "imported"),
        expert=study.files("expert"),
        map=study.files("map"),
        map_retrains=study.files("map retrains"),
        earlier_rounds=study.files("search retrains"),
    wildcard_constraints:
        key=r"search-[\w-]+",


# The winner against all the data and a random set, on fresh seeds.
use rule retrain_masks as retrain_check with:
    input:
        demos=study.files("recorded", "imported"),
        expert=study.files("expert"),
        ranking=study.files("ranking"),
        earlier_looks=study.files("check retrains"),
    wildcard_constraints:
        key=r"check-[\w-]+",


# The best, the worst and a random share of the snippets.
use rule retrain_masks as retrain_curves with:
    input:
        demos=study.files("recorded", "imported"),
        expert=study.files("expert"),
        map=study.files("map"),
        ranking=study.files("ranking"),
    wildcard_constraints:
        key=r"curves-[\w-]+",


# Any of the above, when the learner is the user's own command: one run a job, with its own resources.
use rule retrain_masks as retrain_command with:
    input:
        demos=study.files("recorded", "imported"),
        map=study.files("map"),
        ranking=study.files("ranking"),
        earlier_runs=study.files("map retrains", "search retrains", "check retrains"),
    wildcard_constraints:
        key=r"command-[\w-]+",
    threads: study.threads
    resources:
        **study.command_resources,


rule play_at_random:
    """The score that any learner should beat."""
    output:
        "results/.cache/random_play/{key}/returns.npz",
    log:
        "results/.cache/random_play/{key}/log.txt",
    priority: study.priority
    conda:
        CONDA
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
    params:
        job=JOB,
    shell:
        "{params.job:q} play_at_random {wildcards.key} --log {log}"
