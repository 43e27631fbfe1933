# Push-T from the camera and the agent's own position, at a small budget. See docs/pusht.md.
name: pusht-images
env: pusht_task:PushT-v0
env_kwargs: {obs_type: pixels_agent_pos}
demos: pusht_data:download
# The environment's name for each part of an observation, and the file's.
observation_pairs: {pixels: img, agent_pos: "state[:2]"}
metric: reward.max
snippet: 20

bc:
  network: compact
  history: 2
  chunk: 8
  execute: 4
  relative_to: [0, 1]
  loss: l1
  steps: 4000
  batch_size: 64
  lr: 0.002
  warmup: 20

masks: 12
episodes: 10
controls: 0
curves: {shares: []}
curation: {budget: 0}
