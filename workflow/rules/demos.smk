rule train_expert:
    """PPO. Its checkpoint is not a declared output, so that it outlives a killed job."""
    output:
        "results/.cache/expert/{key}/expert.npz",
    log:
        "results/.cache/expert/{key}/log.txt",
    priority: study.priority
    conda:
        CONDA
    threads: study.threads
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
        gpu=study.gpus,
    params:
        job=JOB,
    shell:
        "{params.job:q} train_expert {wildcards.key} --threads {threads} --log {log}"


rule record_demos:
    """Play the expert, and store what it does."""
    input:
        expert=study.files("expert"),
    output:
        "results/.cache/recorded/{key}/index.npz",
        "results/.cache/recorded/{key}/state.bin",
        "results/.cache/recorded/{key}/planes.bin",
        directory("results/.cache/recorded/{key}/demos.zarr"),
    log:
        "results/.cache/recorded/{key}/log.txt",
    priority: study.priority
    conda:
        CONDA
    threads: study.threads
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
    params:
        job=JOB,
    shell:
        "{params.job:q} record_demos {wildcards.key} --threads {threads} --log {log}"


rule import_demos:
    """Check the user's demonstrations against the environment, and store them."""
    output:
        "results/.cache/imported/{key}/index.npz",
        "results/.cache/imported/{key}/state.bin",
        "results/.cache/imported/{key}/planes.bin",
        directory("results/.cache/imported/{key}/demos.zarr"),
    log:
        "results/.cache/imported/{key}/log.txt",
    priority: study.priority
    conda:
        CONDA
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
    params:
        job=JOB,
    shell:
        "{params.job:q} import_demos {wildcards.key} --log {log}"


rule import_rollouts:
    """Logged episodes, which stand in for a simulator."""
    input:
        demos=study.files("imported"),
    output:
        "results/.cache/rollouts/{key}/index.npz",
        "results/.cache/rollouts/{key}/state.bin",
        "results/.cache/rollouts/{key}/planes.bin",
    log:
        "results/.cache/rollouts/{key}/log.txt",
    priority: study.priority
    conda:
        CONDA
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
    params:
        job=JOB,
    shell:
        "{params.job:q} import_rollouts {wildcards.key} --log {log}"
