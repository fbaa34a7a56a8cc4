"""Jobs: their cases, the registry, run folders and the shared look of figures."""
