"""DGL's binary graph files, whose layout is in docs/files.md."""
