"""The cells of LSTMs and GRUs. PyTorch calls them as fused operators, which the CPU lacks.

They are made of other operators, whose gradients autograd follows.
"""

from torch import Tensor

from ._registry import kernel


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


# Inference mode skips autograd's key.
@kernel("_thnn_fused_lstm_cell")
@kernel("_thnn_fused_lstm_cell", key="AutogradPrivateUse1")
def lstm_cell(
    of_input: Tensor,
    of_hidden: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _biased(of_input, input_bias) + _biased(of_hidden, hidden_bias)
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


@kernel("_thnn_fused_gru_cell")
@kernel("_thnn_fused_gru_cell", key="AutogradPrivateUse1")
def gru_cell(
    of_input: Tensor,
    of_hidden: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    reset, update, new = _biased(of_input, input_bias).chunk(3, 1)
    old_reset, old_update, old = _biased(of_hidden, hidden_bias).chunk(3, 1)
    candidate = (new + (reset + old_reset).sigmoid() * old).tanh()
    return candidate + (update + old_update).sigmoid() * (hidden - candidate), hidden.new_empty(0)
