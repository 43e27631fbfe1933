"""What each workflow rule runs. A job is a function of its step in the study's graph, imported only when it runs."""

# Environment variables: the socket of a run's warm process, and the file of its frozen study.
WARM_ADDRESS, STUDY_FILE = "R2RISE_WARM", "R2RISE_STUDY"
