import pytest
import torch


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def same_choices_on_every_processor(monkeypatch):
    monkeypatch.setattr("opdock.torch._linear._has_native_bf16", lambda: False)
