"""Fixtures for the PyTorch device."""

import signal

import inbounds.torch
import pytest
import torch

# A shell starts its background jobs with SIGINT ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def device(monkeypatch):
    inbounds.torch.register()
    monkeypatch.setenv("INBOUNDS_TORCH_FALLBACK", "error")
    torch.manual_seed(0)


@pytest.fixture
def waits(monkeypatch):
    """Gets an entry for each call that waits for the device."""
    found, hand_over = [], inbounds._runtime._on_worker
    monkeypatch.setattr(
        inbounds._runtime, "_on_worker", lambda job: found.append(0) or hand_over(job)
    )
    return found
