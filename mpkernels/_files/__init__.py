"""DGL's binary graph files, whose layout is in docs/formats.md."""
