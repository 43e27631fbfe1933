"""Running a study: what is made from what, where it is cached, the jobs that make it, and publishing it."""
