"""What each workflow rule runs. A job is a function of its step in the study's graph, imported only when it runs."""

# The environment variable that names the socket of a run's warm process.
WARM_ADDRESS = "R2RISE_WARM"
