"""The packages that the wheel stands in for, on CUDA or else on the CPU.

Their results are the reference. mmcv enters only where its compiled form is installed, such as
conda-forge's with --no-install. Its `roi_pool` and focal loss have no kernel for the CPU.
"""

import user_code
from protocol import Message

DISTRIBUTION = "torchvision"


class Side:
    adapter = f"PyTorch's device {user_code.DEVICE}; the CPU for pydensecrf and onnxruntime"
    load = staticmethod(user_code.load)

    def __init__(self, ours: Message) -> None:
        pass
