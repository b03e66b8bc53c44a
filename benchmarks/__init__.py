"""mpkernels beside DGL, torch's sparse ops and PyG. Run ``python -m benchmarks --help``."""
