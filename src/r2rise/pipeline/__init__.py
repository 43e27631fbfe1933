"""All that exists only for the workflow: cache paths, shards, resources and publishing."""
