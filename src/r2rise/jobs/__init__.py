"""What each workflow rule runs. A job is a function of its step in the study's graph, imported only when it runs."""
