# r2rise run --profile slurm --default-resources slurm_partition=NAME slurm_account=NAME
# Threads, memory and runtime come from the rules; memory and runtime double at each retry.
executor: slurm
# Most jobs queued or running at once.
jobs: 200
retries: 2
# Tables, figures and the report are made on the submitting host.
local-cores: 2
latency-wait: 60
# sbatch --wrap would let the shell expand quotes and $ in folder names.
slurm-pass-command-as-script: true
