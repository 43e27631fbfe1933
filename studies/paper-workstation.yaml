# The paper's experiments cut to about two hours on two cores, plus Pendulum, where GAIL is cheap and learns well.
env: [BreakoutNoFrameskip-v4, BeamRiderNoFrameskip-v4, Pendulum-v1]
learners: [bc, gail]
masks: 100
levels: [50]
episodes: 20
curves:
  shares: [10, 30, 50, 70, 90]
curation:
  budget: 0
paper_figures: true
# What the committed results were made with. The defaults train better policies on Pendulum.
gail: {schedule: constant, gamma: 0.9}

overrides:
  - env: [BreakoutNoFrameskip-v4, BeamRiderNoFrameskip-v4]
    set:
      bc: {network: compact, steps: 2000, lr: 0.003}
      # Figure 3 has the same control.
      controls: 0
      curves: {repeats: 2}
      gail:
        steps: 32768
        encoder: expert
        envs: 8
        n_epochs: 4
        lr: 0.001
        ent_coef: 0.01
        demo_batch_size: 256
  - env: [BreakoutNoFrameskip-v4, BeamRiderNoFrameskip-v4]
    learner: gail
    set:
      masks: 16
      curves: {shares: []}
  - env: BreakoutNoFrameskip-v4
    learner: bc
    set:
      curves: {repeats: 4}
  - env: Pendulum-v1
    set:
      expert: {steps: 150000, ppo: {gamma: 0.95, learning_rate: 0.002}}
      # A short set, so that removing half of it matters; and sampled actions, which GAIL learns better from.
      record: {episodes: 10, greedy: false}
