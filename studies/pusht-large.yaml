# Push-T with a larger policy behind a command. The small one ranks the data. See docs/slow-training.md.
name: pusht-large
learners: [command]
stand_in: bc
max_retrains: 12
retrain_seconds: 30
command:
  train: "{python} pusht_large.py train --data {data} --seed {seed} --out {out}"
  evaluate: "{python} pusht_large.py evaluate --out {out} --episodes {episodes} --seed {episode_seed} --scores {scores}"
  episodes: 1000

# The rest is as in pusht.yaml, so the two studies share the stand-in's retrains.
env: pusht_task:PushT-v0
demos: pusht_data:download
observation_keys: [state]
metric: reward.max
snippet: 20

bc:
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

episodes: 80
masks: 100
levels: [40]
curation: {budget: 640}
curves: {shares: [30, 50, 70, 90]}
