"""The benchmark on a GPU, beside cuSPARSE and PyG."""
