rule fit_map:
    """Score each snippet, and test the scores on held-out masks."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,map}/{key}/map.npz",
        "results/.cache/{stage,map}/{key}/importance.csv",
        "results/.cache/{stage,map}/{key}/episodes.csv",
    log:
        "results/.cache/{stage}/{key}/log.txt",
    priority: study.priority
    localrule: True
    conda:
        CONDA
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs reduce.fit_map {log} {threads}"


rule tabulate_curves:
    """Return against the share of the most important, least important and random snippets kept."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,curves}/{key}/curves.npz",
        "results/.cache/{stage,curves}/{key}/curves.csv",
    log:
        "results/.cache/{stage}/{key}/log.txt",
    priority: study.priority
    localrule: True
    conda:
        CONDA
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs reduce.tabulate_curves {log} {threads}"


rule judge_curation:
    """Keep the chosen set only if it beat all the data on fresh seeds."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,curation}/{key}/curation.npz",
        "results/.cache/{stage,curation}/{key}/curated.csv",
    log:
        "results/.cache/{stage}/{key}/log.txt",
    priority: study.priority
    localrule: True
    conda:
        CONDA
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs reduce.judge_curation {log} {threads}"


rule write_summary:
    """The verdict, with its evidence."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,summary}/{key}/summary.npz",
        "results/.cache/{stage,summary}/{key}/summary.json",
    log:
        "results/.cache/{stage}/{key}/log.txt",
    priority: study.priority
    localrule: True
    conda:
        CONDA
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs reduce.write_summary {log} {threads}"


rule export_curated:
    """The curated demonstrations as one file."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,export}/{key}/curated.npz",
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
        "{params.python:q} -m r2rise.pipeline.jobs reduce.export_curated {log} {threads}"


rule export_curated_folder:
    """The curated demonstrations in a library's own folder layout."""
    input:
        study.inputs,
    output:
        directory("results/.cache/{stage,export}/{key}/curated-{format,imitation|minari}"),
    log:
        "results/.cache/{stage}/{key}/{format}.txt",
    priority: study.priority
    conda:
        CONDA
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs reduce.export_curated {log} {threads}"
