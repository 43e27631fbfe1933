# Push-T: 206 human demonstrations of pushing a T-shaped block onto its outline. See docs/pusht.md.
name: pusht
env: pusht_task:PushT-v0
# Downloads the public dataset. `--config demos=PATH` takes a copy that you have.
demos: pusht_data:download
observation_keys: [state]
# The reward is the share of the outline that the block covers, and 1 from 95%.
metric: reward.max
# Two seconds.
snippet: 20

bc:
  # From the last two states, predict 8 targets as offsets from the agent, and carry out 4.
  features: pusht_task:features
  history: 2
  chunk: 8
  execute: 4
  relative_to: [0, 1]
  loss: l1
  hidden: [128, 128, 128]
  steps: 1500
  batch_size: 128
  lr: 0.008
  warmup: 20

# Most of a score is the luck of the start, and an episode costs a hundredth of a training run.
episodes: 80
masks: 100
# Most human data is worth keeping, so the search starts with 60% of it.
levels: [40]
curation: {budget: 640}
curves: {shares: [30, 50, 70, 90]}
