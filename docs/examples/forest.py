import numpy as np
from gymnasium import spaces
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor


class Forest:
    """A scikit-learn forest, for discrete or continuous actions."""

    def __init__(self, observation_space, action_space, seed, trees=10):
        self.discrete = isinstance(action_space, spaces.Discrete)
        kind = RandomForestClassifier if self.discrete else RandomForestRegressor
        self.model = kind(n_estimators=trees, min_samples_leaf=5, random_state=seed)

    def fit(self, observations, actions):
        self.model.fit(observations, np.squeeze(actions))

    def predict(self, observations):
        return self.model.predict(observations)
