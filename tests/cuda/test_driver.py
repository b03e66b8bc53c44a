"""Launching, against a fake of the bindings' driver module."""

import ctypes
import sys

import pytest
import torch
from cuda.bindings import driver as real

from mpkernels import DGLError
from mpkernels._backends.cuda import compiler, driver
from mpkernels._backends.cuda.source import Kernel

KERNEL = Kernel("cuda/some.cuh", "some")
ARGUMENTS = bytes(range(200))
FIRST, SECOND = torch.device("cuda:0"), torch.device("cuda:1")
GLOBAL = real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
RELAXED = real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


class FakeDriver:
    """Two cards, and one thread. Each call answers as in the bindings: a status, then values."""

    CUdevice_attribute, CUstreamCaptureMode = real.CUdevice_attribute, real.CUstreamCaptureMode

    def __init__(self):
        self.capabilities, self.version = [(9, 0), (7, 5)], 13000
        self.contexts, self.mode = [], GLOBAL
        self.calls, self.launches, self.failing = [], [], None

    def __getattr__(self, name):
        if not name.startswith("cu"):
            raise AttributeError(name)
        assert hasattr(real, name)

        def call(*arguments):
            self.calls.append(name)
            if name == self.failing:
                return real.CUresult.CUDA_ERROR_UNKNOWN, None
            return real.CUresult.CUDA_SUCCESS, *getattr(self, name[2:])(*arguments)

        return call

    def Init(self, flags):
        return []

    def DriverGetVersion(self):
        return [self.version]

    def DeviceGet(self, index):
        return [real.CUdevice(index)]

    def DeviceGetAttribute(self, attribute, device):
        return [self.capabilities[int(device)][attribute.name.endswith("MINOR")]]

    def DevicePrimaryCtxRetain(self, device):
        return [f"primary {int(device)}"]

    def CtxPushCurrent(self, context):
        self.contexts.append(context)
        return []

    def CtxPopCurrent(self):
        return [self.contexts.pop()]

    def ThreadExchangeStreamCaptureMode(self, mode):
        former, self.mode = self.mode, mode
        return [former]

    def ModuleLoadData(self, cubin):
        assert self.mode == RELAXED
        return [(self.contexts[-1], cubin)]

    def ModuleGetFunction(self, module, name):
        assert name == b"kernel"
        return [module]

    def LaunchKernel(self, function, *rest):
        (context, cubin), (*shape, stream, pointers, extra) = function, rest
        assert (context, extra) == (self.contexts[-1], 0)
        arguments = ctypes.string_at(ctypes.c_void_p.from_buffer(pointers), len(ARGUMENTS))
        self.launches.append((context, cubin, shape, stream, arguments))
        return []


def forget():
    for cached in (driver._api, driver._card, driver._loaded):
        cached.cache_clear()


@pytest.fixture
def fake(monkeypatch):
    fake = FakeDriver()
    fake.streams = [0, 0xABC]
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", fake)
    monkeypatch.setattr(compiler, "nvrtc_version", lambda: (13, 5))
    monkeypatch.setattr(compiler, "cubin_for", lambda kernel, sm: f"{kernel.function} {sm}")
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(driver, "raw_stream", fake.streams.__getitem__)
    forget()
    yield fake
    forget()


@pytest.mark.parametrize("contexts", [[], ["primary 0"]], ids=["fresh thread", "on cuda:0"])
def test_each_device_has_its_context_code_and_stream(fake, contexts):
    fake.contexts = list(contexts)
    for device in (FIRST, SECOND, torch.device("cuda")):
        driver.launch(device, KERNEL, 7, ARGUMENTS)
        assert (fake.contexts, fake.mode) == (contexts, GLOBAL)
    shape = [7, 1, 1, 256, 1, 1, 0]
    first = ("primary 0", "some 90", shape, real.CU_STREAM_LEGACY, ARGUMENTS)
    second = ("primary 1", "some 75", shape, 0xABC, ARGUMENTS)
    assert fake.launches == [first, second, second]


def test_a_later_call_only_launches_on_the_stream_of_the_moment(fake):
    driver.launch(FIRST, KERNEL, 1, ARGUMENTS)
    fake.calls.clear()
    fake.streams[0] = 0xDEF
    driver.launch(FIRST, KERNEL, 1, ARGUMENTS)
    assert fake.calls == ["cuCtxPushCurrent", "cuLaunchKernel", "cuCtxPopCurrent"]
    assert fake.launches[-1][3] == 0xDEF


def test_grid_limits(fake):
    driver.launch(FIRST, KERNEL, 0, ARGUMENTS)
    with pytest.raises(DGLError, match="2147483648 CUDA blocks"):
        driver.launch(FIRST, KERNEL, 2**31, ARGUMENTS)
    assert not fake.calls
    driver.launch(FIRST, KERNEL, 2**31 - 1, ARGUMENTS)
    assert len(fake.launches) == 1


@pytest.mark.parametrize("name", [name for name in vars(FakeDriver) if hasattr(real, f"cu{name}")])
def test_every_result_is_checked(fake, name):
    fake.failing = f"cu{name}"
    with pytest.raises(DGLError, match="CUDA_ERROR_UNKNOWN"):
        driver.launch(FIRST, KERNEL, 1, ARGUMENTS)
    assert fake.mode == GLOBAL
    assert not fake.contexts or name == "CtxPopCurrent"
    fake.failing = None
    driver.launch(FIRST, KERNEL, 2, ARGUMENTS)
    assert fake.launches[-1][2][0] == 2


@pytest.mark.parametrize("name", ["cuModuleLoadData", "cuLaunchKernel"])
def test_a_failure_names_the_kernel_and_the_card(fake, name):
    fake.failing = name
    with pytest.raises(DGLError, match=r"launch some on cuda:1\. .*CUDA_ERROR_UNKNOWN"):
        driver.launch(SECOND, KERNEL, 1, ARGUMENTS)


def test_a_kernel_chooses_the_size_of_its_blocks(fake):
    driver.launch(FIRST, KERNEL._replace(block_threads=64), 7, ARGUMENTS)
    assert fake.launches[0][2] == [7, 1, 1, 64, 1, 1, 0]


def test_an_old_card(fake):
    fake.capabilities[0] = (7, 0)
    with pytest.raises(DGLError, match=r"capability 7\.0, and the kernels need 7\.5"):
        driver.launch(FIRST, KERNEL, 1, ARGUMENTS)


def test_a_driver_older_than_nvrtc(fake):
    fake.version = 12080
    with pytest.raises(DGLError, match="cuda-bindings==12"):
        driver.launch(FIRST, KERNEL, 1, ARGUMENTS)


def test_a_missing_driver(fake):
    def fail(flags):
        raise RuntimeError("no libcuda.so.1")

    fake.Init = fail
    with pytest.raises(DGLError, match="install NVIDIA's GPU driver"):
        driver.launch(FIRST, KERNEL, 1, ARGUMENTS)


def test_a_missing_extra(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(DGLError, match=r"pip install 'mpkernels\[cuda\]'"):
        driver.launch(FIRST, KERNEL, 1, ARGUMENTS)
