rule train_expert:
    """PPO. Its checkpoint is not a declared output, so that it outlives a killed job."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,expert}/{key}/expert.npz",
    log:
        "results/.cache/{stage}/{key}/log.txt",
    priority: study.priority
    conda:
        CONDA
    threads: study.expert_threads
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
        gpu=study.gpus,
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs prepare.train_expert {log} {threads}"


rule record_demos:
    """Play the expert, and store what it does."""
    input:
        study.inputs,
    output:
        directory("results/.cache/{stage,recorded}/{key}/demos.zarr"),
        "results/.cache/{stage,recorded}/{key}/index.npz",
        "results/.cache/{stage,recorded}/{key}/planes.bin",
    log:
        "results/.cache/{stage}/{key}/log.txt",
    priority: study.priority
    conda:
        CONDA
    threads: study.recording_threads
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs prepare.record_demos {log} {threads}"


rule import_demos:
    """Check the user's demonstrations against the environment, and store them."""
    input:
        study.inputs,
    output:
        directory("results/.cache/{stage,imported}/{key}/demos.zarr"),
        "results/.cache/{stage,imported}/{key}/index.npz",
        "results/.cache/{stage,imported}/{key}/planes.bin",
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
        "{params.python:q} -m r2rise.pipeline.jobs prepare.import_demos {log} {threads}"
