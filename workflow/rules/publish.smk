rule draw_figure:
    """One figure, with its table."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,figure}/{key}/figure.png",
        "results/.cache/{stage,figure}/{key}/figure.csv",
    log:
        "results/.cache/{stage}/{key}/log.txt",
    priority: study.priority
    localrule: True
    conda:
        CONDA
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs present.draw_figure {log} {threads}"


rule write_report:
    """One page that works offline, and the settings that made it."""
    input:
        study.inputs,
    output:
        "results/.cache/{stage,report}/{key}/report.html",
        "results/.cache/{stage,report}/{key}/config.yaml",
    log:
        "results/.cache/{stage}/{key}/log.txt",
    priority: study.priority
    localrule: True
    conda:
        CONDA
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.jobs present.write_report {log} {threads}"


rule publish_file:
    """Copy a cached file to its readable name."""
    input:
        source=study.source,
        stamp=study.stamp,
    output:
        report("{published}", category="Results"),
    log:
        "results/.cache/publish/{published}.txt",
    wildcard_constraints:
        published=study.publishable(folders=False),
    priority: AT_ONCE
    localrule: True
    conda:
        CONDA
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.publish {input.source} {output:q} 2>&1 | tee {log:q}"


rule publish_folder:
    """Copy a cached folder to its readable name."""
    input:
        source=study.source,
        stamp=study.stamp,
    output:
        directory("{published}"),
    log:
        "results/.cache/publish/{published}.txt",
    wildcard_constraints:
        published=study.publishable(folders=True),
    priority: AT_ONCE
    localrule: True
    conda:
        CONDA
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m r2rise.pipeline.publish {input.source} {output:q} 2>&1 | tee {log:q}"
