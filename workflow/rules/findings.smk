rule fit_map:
    """Score each snippet, and test the scores on held-out masks."""
    input:
        demos=study.files("recorded", "imported"),
        retrains=study.files("map retrains"),
    output:
        "results/.cache/map/{key}/finding.npz",
        report("results/.cache/map/{key}/importance.csv", category="fit_map"),
        report("results/.cache/map/{key}/episodes.csv", category="fit_map"),
    log:
        "results/.cache/map/{key}/log.txt",
    priority: study.priority
    localrule: True
    conda:
        CONDA
    params:
        job=JOB,
    shell:
        "{params.job:q} reduce {wildcards.key} --log {log}"


# The ranking and the cut that won the search.
use rule fit_map as choose_ranking with:
    input:
        demos=study.files("recorded", "imported"),
        map=study.files("map"),
        retrains=study.files("map retrains", "search retrains"),
    output:
        "results/.cache/ranking/{key}/finding.npz",
        report("results/.cache/ranking/{key}/ranking.csv", category="choose_ranking"),
    log:
        "results/.cache/ranking/{key}/log.txt",


# Keep the chosen set only if it beat all the data on fresh seeds.
use rule fit_map as judge_curation with:
    input:
        demos=study.files("recorded", "imported"),
        ranking=study.files("ranking"),
        retrains=study.files("check retrains"),
    output:
        "results/.cache/curation/{key}/finding.npz",
        report("results/.cache/curation/{key}/curated.csv", category="judge_curation"),
    log:
        "results/.cache/curation/{key}/log.txt",


# The score against the share of the snippets kept.
use rule fit_map as tabulate_curves with:
    input:
        demos=study.files("recorded", "imported"),
        retrains=study.files("curves retrains"),
    output:
        "results/.cache/curves/{key}/finding.npz",
        report("results/.cache/curves/{key}/curves.csv", category="tabulate_curves"),
    log:
        "results/.cache/curves/{key}/log.txt",


# The numbers behind the paper's Figures 3 and 6.
use rule fit_map as tabulate_paper with:
    input:
        demos=study.files("recorded", "imported"),
        retrains=study.files("curves retrains"),
    output:
        "results/.cache/paper/{key}/finding.npz",
    log:
        "results/.cache/paper/{key}/log.txt",


# The verdicts, their evidence and the study's cost.
use rule fit_map as write_summary with:
    input:
        demos=study.files("recorded", "imported"),
        map=study.files("map"),
        ranking=study.files("ranking"),
        curation=study.files("curation"),
        random_play=study.files("random_play"),
        retrains=study.files("map retrains", "search retrains", "check retrains", "curves retrains"),
    output:
        "results/.cache/summary/{key}/finding.npz",
        report("results/.cache/summary/{key}/summary.json", category="write_summary"),
    log:
        "results/.cache/summary/{key}/log.txt",


rule export_curated:
    """The curated demonstrations, in one format."""
    input:
        demos=study.files("recorded", "imported"),
        curation=study.files("curation"),
    output:
        directory("results/.cache/export/{key}/curated"),
    log:
        "results/.cache/export/{key}/log.txt",
    priority: study.priority
    conda:
        CONDA
    resources:
        mem_mb=study.megabytes,
        runtime=study.minutes,
    params:
        job=JOB,
    shell:
        "{params.job:q} export {wildcards.key} --log {log}"
