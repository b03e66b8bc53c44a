"""``python -m mpkernels info``."""

import os
import subprocess
import sys
from types import SimpleNamespace

import torch
from cuda.bindings import nvrtc

from mpkernels.__main__ import main


def parsed(text):
    return dict(line.split(": ", 1) for line in text.splitlines())


def test_command(tmp_path):
    settings = {
        "MPKERNELS_ISA": "baseline",
        "MPKERNELS_CACHE": str(tmp_path),
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = [sys.executable, "-m", "mpkernels", "info"]
    found = parsed(subprocess.check_output(command, env=os.environ | settings, text=True))
    _, major, minor = nvrtc.nvrtcVersion()
    assert found == {
        "instruction set": "baseline",
        "threads": "1",
        "torch": torch.__version__,
        "NVRTC": f"{major}.{minor}",
        "cards": "none",
        "kernel cache": str(tmp_path),
    }


def test_cards_are_listed_without_the_extra(monkeypatch, capsys):
    card = SimpleNamespace(name="T4", major=7, minor=5, total_memory=1 << 34)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)
    main(["info"])
    found = parsed(capsys.readouterr().out)
    assert found["cards"] == "cuda:0 T4, sm_75, 16384 MiB; cuda:1 T4, sm_75, 16384 MiB"
    assert "pip install 'mpkernels[cuda]'" in found["NVRTC"]
