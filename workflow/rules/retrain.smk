rule retrain_masks:
    """Train and evaluate a policy for each mask of a shard: for the map, the curves, curation and controls alike."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,retrains}/{key}/{start}-{stop}.npz",
    log:
        "results/.cache/{stage}/{key}/{start}-{stop}.txt",
    priority: study.priority
    conda:
        CONDA
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
        gpu=study.gpus,
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs play.retrain_masks {log} {threads}"


rule play_at_random:
    """The score that any learner should beat."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,random_play}/{key}/returns.npz",
    log:
        "results/.cache/{stage}/{key}/log.txt",
    priority: study.priority
    conda:
        CONDA
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs play.play_at_random {log} {threads}"
