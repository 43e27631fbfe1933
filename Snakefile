include: "workflow/Snakefile"


rule all:
    default_target: True
    input:
        list(study.published),
