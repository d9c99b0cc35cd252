"""Gradients by the library's own graph, for operators that have no separate backward pass."""

from collections.abc import Callable, Sequence

from ... import _native


def gradients(
    function: Callable[..., _native.Tensor],
    upstream: _native.Tensor,
    inputs: Sequence[_native.Tensor | None],
    wanted: Sequence[bool],
) -> list[_native.Tensor | None]:
    """Those of the `wanted` inputs. The forward pass runs again, so PyTorch alone keeps tensors."""
    pairs = zip(inputs, wanted, strict=True)
    tracked = [own.tracked() if is_wanted and own is not None else None for own, is_wanted in pairs]
    leaves = [own for own in tracked if own is not None]
    if not leaves:
        return tracked
    output = function(*[leaf or own for leaf, own in zip(tracked, inputs, strict=True)])
    found = iter(output.gradients(upstream.reshape(output.shape), leaves))
    return [own and next(found) for own in tracked]
