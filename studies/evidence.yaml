# Tasks with a planted operator, on which `scripts/benchmark evidence` compares estimators.
env: [LunarLander-v3, Pendulum-v1]
max_episode_steps: 400
record: {episodes: 60, planted_share: 0.35}
bc: {steps: 600}
masks: 800
overrides:
  - env: Pendulum-v1
    set:
      max_episode_steps: 200
      expert: {steps: 150000, ppo: {gamma: 0.95, learning_rate: 0.002}}
      record: {episodes: 40, planted_share: 0.2}
