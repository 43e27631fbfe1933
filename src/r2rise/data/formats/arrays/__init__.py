"""Named arrays in any container: what each name means, where the episodes lie, and how pieces are cut out."""
