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


def test_command_in_a_process_without_the_extra(tmp_path):
    program = """
import runpy, sys
sys.modules["cuda"] = None
import mpkernels._backends.cuda.driver
runpy.run_module("mpkernels", run_name="__main__")
"""
    settings = {
        "MPKERNELS_ISA": "baseline",
        "MPKERNELS_CACHE": str(tmp_path),
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = [sys.executable, "-c", program, "info"]
    found = parsed(subprocess.check_output(command, env=os.environ | settings, text=True))
    assert "pip install 'mpkernels[cuda]'" in found.pop("NVRTC")
    assert found == {
        "instruction set": "baseline",
        "threads": "1",
        "torch": torch.__version__,
        "lost with this torch": "nothing",
        "cards": "none",
        "kernel cache": str(tmp_path),
    }


def test_cards_and_the_compiler_are_listed(monkeypatch, capsys):
    card = SimpleNamespace(name="T4", major=7, minor=5, total_memory=1 << 34)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    main(["info"])
    found = parsed(capsys.readouterr().out)
    assert found["cards"] == "cuda:0 T4, sm_75, 16384 MiB; cuda:1 T4, sm_75, 16384 MiB"
    _, major, minor = nvrtc.nvrtcVersion()
    assert found["NVRTC"] == f"{major}.{minor}"
