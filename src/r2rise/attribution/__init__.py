"""From retrains on masks to scores, a ranking and a verdict."""
