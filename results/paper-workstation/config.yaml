name: paper-workstation
env: [BreakoutNoFrameskip-v4, BeamRiderNoFrameskip-v4, Pendulum-v1]
env_kwargs: {}
wrappers: []
observation_keys: null
indicators: null
max_episode_steps: null
metric: return
random_actions: null
demos: null
action_scale: null
expert:
  policy: null
  pretrained: true
  steps: null
  seed: 0
  ppo: {envs: null, n_steps: null, batch_size: null, n_epochs: null, learning_rate: null,
    gamma: null, gae_lambda: null, clip_range: null, ent_coef: null}
record: {episodes: 20, frames: null, greedy: null, seed: 0, planted_share: 0.0, planted_operator: contrary,
  planted_offset: null}
snippet: 10
learners: [bc, gail]
bc:
  hidden: [64, 64]
  network: nature
  steps: null
  batch_size: null
  lr: null
  schedule: linear
  early_stop: 0.0
imitation_bc:
  hidden: [64, 64]
  network: nature
  steps: null
  batch_size: null
  lr: null
  schedule: linear
  early_stop: 0.0
gail:
  steps: 160000
  hidden: [64, 64]
  envs: 16
  n_steps: 128
  batch_size: 256
  n_epochs: 10
  lr: 0.002
  schedule: constant
  gamma: 0.9
  ent_coef: 0.0
  demo_batch_size: 512
  discriminator_updates: 8
  encoder: random
learner_kwargs: {}
masks: 100
levels: [50]
seeds: [0]
episodes: 20
estimator: covariance
retrain_seconds: null
controls: 10
curves:
  shares: [10, 30, 50, 70, 90]
  repeats: 3
curation:
  budget: 0
  export: [npz]
paper_figures: true
device: auto
overrides:
- env: [BreakoutNoFrameskip-v4, BeamRiderNoFrameskip-v4]
  learner: []
  set:
    bc: {network: compact, steps: 2000, lr: 0.003}
    controls: 0
    curves: {repeats: 2}
    gail: {steps: 32768, encoder: expert, envs: 8, n_epochs: 4, lr: 0.001, gamma: 0.9,
      ent_coef: 0.01, demo_batch_size: 256}
- env: [BreakoutNoFrameskip-v4, BeamRiderNoFrameskip-v4]
  learner: [gail]
  set:
    masks: 16
    curves:
      shares: []
- env: [BreakoutNoFrameskip-v4]
  learner: [bc]
  set:
    curves: {repeats: 4}
- env: [Pendulum-v1]
  learner: []
  set:
    expert:
      steps: 150000
      ppo: {gamma: 0.95, learning_rate: 0.002}
    record: {episodes: 10, greedy: false}
