"""Files: the HDF5 store, and writing that survives a crash."""
