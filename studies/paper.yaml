# Every experiment of the paper, at its scale: 10,000 retrains for the maps. This is cluster work; see docs/paper.md.
env: [BreakoutNoFrameskip-v4, BeamRiderNoFrameskip-v4]
record:
  episodes: 20
  frames: 1000
snippet: 10

learners: [bc, gail]
bc:
  network: nature
  steps: 15000
  batch_size: 32
  lr: 0.001
  schedule: constant
  early_stop: 0.1
gail:
  # 2,000 rounds, as the authors ran. Theirs had 10 episodes each; these have 1,024 steps.
  steps: 2048000
  encoder: expert
  envs: 8
  n_epochs: 4
  lr: 0.001
  schedule: constant
  gamma: 0.9
  ent_coef: 0.01
  demo_batch_size: 256

masks: 100
levels: [10, 30, 50, 70, 90]
seeds: [0, 1, 2, 3, 4]
episodes: 20

curves:
  repeats: 5
curation:
  budget: 0
paper_figures: true
