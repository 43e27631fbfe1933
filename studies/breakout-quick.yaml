# Real Breakout in about five minutes on two cores. 16 masks show that the pipeline works; they are too few for a map.
env: BreakoutNoFrameskip-v4
bc:
  network: compact
  steps: 2000
  lr: 0.003
masks: 16
episodes: 20
controls: 0
curves:
  shares: [10, 50, 90]
  repeats: 1
curation:
  budget: 0
