# The default study: a known answer planted in LunarLander. docs/configuration.md lists every key.
# A study file of your own, or `--config env=...`, starts from the built-in defaults and takes nothing from here.
name: default

# A Gymnasium id, or a list of them.
env: LunarLander-v3
# Cuts off policies that hover for ever. Leave it out to use the environment's own limit.
max_episode_steps: 400

expert:
  # false trains the PPO expert afresh (about 2 minutes) instead of loading the shipped weights.
  pretrained: true

record:
  episodes: 60
  # This share of the snippets is flown by a second operator, who fires the wrong engine. 0 records the expert alone.
  planted_share: 0.35

# Frames in a snippet, the unit that is scored. Longer snippets give a coarser but surer map.
snippet: 10

learners: [bc]
bc:
  hidden: [64, 64]
  steps: 600
  batch_size: 64
  lr: 0.01

# `masks` (retrains for the map) and `episodes` (for each policy) follow from the costs unless you set them.
# Raise `masks` when the verdict finds no signal: finished retrains are reused.
# Percent of the snippets that a mask removes. Go higher when every policy scores the same.
levels: [50]
seeds: [0]

curation:
  # Retrains to spend on choosing and checking a better dataset. 0 skips it.
  budget: 300
