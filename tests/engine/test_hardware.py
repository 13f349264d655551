from types import SimpleNamespace

import accelerate
import pytest
import torch

from tacl_peft.engine import hardware
from tacl_peft.engine.memory import moving_to
from tacl_peft.errors import TaclError


@pytest.mark.parametrize(
    ("capability", "fp16_seconds", "precision"),
    [((6, 1), 0.5, "fp32"), ((7, 5), 0.3, "fp16"), ((7, 5), 4, "fp32"), ((8, 6), 4, "bf16")],
)
def test_a_card_gets_the_precision_that_is_fast_on_it(
    monkeypatch, capability, fp16_seconds, precision
):
    seconds = {torch.float16: fp16_seconds, torch.float32: 1}
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(hardware, "_product_seconds", lambda device, dtype: seconds[dtype])
    assert hardware.choose_precision("auto", torch.device("cuda")) == precision


@pytest.mark.parametrize("native", [False, True])
def test_a_cpu_gets_bf16_only_where_it_is_native(monkeypatch, caplog, native):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    assert hardware.choose_precision("auto", torch.device("cpu")) == ("bf16" if native else "fp32")
    assert hardware.choose_precision("bf16", torch.device("cpu")) == "bf16"
    assert ("very slow" in caplog.text) != native


@pytest.mark.parametrize(
    ("card", "cuda", "advice"),
    [
        (False, None, ""),
        (True, None, "Install a CUDA build"),
        (True, "13.0", "driver for CUDA 13.0"),
    ],
)
def test_a_card_that_torch_cannot_use_gets_a_warning(monkeypatch, caplog, card, cuda, advice):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(accelerate, "PartialState", lambda: SimpleNamespace(device="cpu"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(hardware, "_has_nvidia_card", lambda: card)
    hardware.choose_device("auto")
    assert advice in caplog.text and bool(caplog.text) == card


@pytest.mark.parametrize(("name", "advice"), [("cuda", "no kernel image"), ("mps", "--device mps")])
def test_auto_takes_the_cpu_on_a_mac_or_where_no_kernel_runs(monkeypatch, caplog, name, advice):
    def ones(*_, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(accelerate, "PartialState", lambda: SimpleNamespace(device=name))
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device(name))
    monkeypatch.setattr(torch, "ones", ones)
    assert hardware.choose_device("auto").type == "cpu" and not hardware.auto_takes_a_gpu()
    assert advice in caplog.text


@pytest.mark.parametrize(("before", "during"), [(1.0, 0.475), (0.25, 0.25)])
def test_a_card_is_capped_only_meanwhile_and_a_base_that_does_not_fit_is_explained(
    monkeypatch, before, during
):
    shares = [before]
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (4e9, 8e9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda _: shares[-1])
    monkeypatch.setattr(
        torch.cuda, "set_per_process_memory_fraction", lambda s, _: shares.append(s)
    )
    with pytest.raises(TaclError, match="does not fit"), moving_to(torch.device("cuda")):
        raise torch.OutOfMemoryError
    assert shares == pytest.approx([before, during, before])
