"""Sets a seeded model's first and last layers, so that its answers vary as a trained one's do."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

# From a layer's standardised outputs, [photos, channels, places], to a gain and offsets.
Rule = Callable[[torch.Tensor], tuple[Any, Any]]


def spread(mean: float | torch.Tensor, deviation: float) -> Rule:
    return lambda _: (deviation, mean)


def peaks(count: int) -> Rule:
    """For class logits: `count` places of each photo score 0.4 or more, and the best 0.95."""

    def rule(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        low = values.amax(1).topk(count).values.min()
        gain = 3.4 / (values.max() - low)
        return gain, -0.4 - gain * low

    return rule


def soften(model: torch.nn.Module) -> None:
    """Makes the first filters blurs, or a resized photo's rounding would move every object."""
    layers = [one for one in model.modules() if isinstance(one, torch.nn.Conv2d)]
    for layer in [one for one in layers if one.kernel_size[0] > 1][:7]:
        layer.weight.data.copy_(layer.weight[..., :1, :1].clone())


def rescale(
    rule: Rule, layer: torch.nn.Module, inputs: tuple[torch.Tensor], _output: torch.Tensor
) -> torch.Tensor:
    torch.nn.init.normal_(layer.weight)
    torch.nn.init.zeros_(layer.bias)
    values = layer.forward(*inputs)
    if isinstance(layer, torch.nn.Linear):
        values = values.reshape(-1, *values.shape[-2:]).transpose(1, 2)
    values = values.flatten(2)
    deviation, mean = torch.std_mean(values, (0, 2))
    gain, offset = rule((values - mean[:, None]) / deviation[:, None])
    axis = 1 if isinstance(layer, torch.nn.ConvTranspose2d) else 0
    layer.weight.movedim(axis, -1).mul_(gain / deviation)
    layer.bias.copy_(offset - mean * gain / deviation)
    return layer.forward(*inputs)


def shape_heads(rules: dict[torch.nn.Module, Rule], run: Callable[[], object]) -> None:
    """Sets each layer as `run` reaches it, so that later layers see the earlier ones' results."""
    hooks = [layer.register_forward_hook(partial(rescale, rule)) for layer, rule in rules.items()]
    with torch.no_grad():
        run()
    for hook in hooks:
        hook.remove()
