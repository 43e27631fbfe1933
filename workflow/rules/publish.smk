rule make_showcase:
    """What the report shows of policies: their predicted actions, and rollouts before and after curation."""
    input:
        demos=study.files("recorded", "imported"),
        expert=study.files("expert"),
        rollouts=study.files("rollouts"),
        findings=study.files("map", "ranking", "curation"),
    output:
        "results/.cache/showcase/{key}/finding.npz",
    log:
        "results/.cache/showcase/{key}/log.txt",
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
        "{params.job:q} showcase {wildcards.key} --log {log}"


rule draw_figure:
    """One figure, with its table."""
    input:
        demos=study.files("recorded", "imported"),
        findings=study.files("map", "ranking", "curation", "curves", "paper", "summary"),
    output:
        report("results/.cache/figure/{key}/figure.png", category="draw_figure", labels={"figure": "{key}"}),
        "results/.cache/figure/{key}/figure.csv",
    log:
        "results/.cache/figure/{key}/log.txt",
    priority: study.priority
    localrule: True
    conda:
        CONDA
    params:
        job=JOB,
    shell:
        "{params.job:q} draw_figure {wildcards.key} --log {log}"


rule write_report:
    """One page that works offline, and the settings that made it."""
    input:
        demos=study.files("recorded", "imported"),
        findings=study.files("map", "ranking", "curation", "curves", "summary"),
        showcase=study.files("showcase"),
    output:
        report("results/.cache/report/{key}/report.html", category="write_report"),
        "results/.cache/report/{key}/config.yaml",
    log:
        "results/.cache/report/{key}/log.txt",
    priority: study.priority
    localrule: True
    conda:
        CONDA
    params:
        job=JOB,
    shell:
        "{params.job:q} write_report {wildcards.key} --log {log}"


rule publish:
    """Copy the results to results/<name>/, all at once. They are not outputs, which Snakemake would delete first."""
    input:
        results=study.results,
    output:
        touch("results/.cache/publishing/{run}.done"),
    log:
        "results/.cache/publishing/{run}.txt",
    localrule: True
    conda:
        CONDA
    params:
        job=JOB,
    shell:
        "{params.job:q} publish --log {log}"


# Each published file is a target.
for path in study.published:

    rule:
        name:
            path
        input:
            study.published_results,
