# conda env create -f envs/environment.yaml
# For the gail and imitation_bc learners, add: conda run -n r2rise pip install --no-deps -r envs/imitation.txt
name: r2rise
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - -r requirements.txt
      - -r box2d.txt
      - -r torch.txt
      - -e ..
