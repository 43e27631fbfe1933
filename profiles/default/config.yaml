# Snakemake applies this to every run. Keep cores, executor and resources out: it would override --profile.
scheduler: greedy
keep-going: true
quiet: [rules, host, reason]
# A cached file's name holds its settings, and it appears only when whole.
rerun-triggers: [mtime]
ignore-incomplete: true
# r2rise takes its own lock, which a killed run cannot leave behind.
nolock: true
