"""The functions that the workflow's rules call, and the processes that they run in."""
