include: "workflow/Snakefile"


rule all:
    default_target: True
    input:
        study.published_results,
