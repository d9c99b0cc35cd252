"""pydensecrf, which runs on one CPU core whatever our adapter is.

Installing it needs a C++ compiler, and takes a few minutes.
"""

import numpy as np
from protocol import Message, Task
from pydensecrf import densecrf
from safetensors.numpy import load_file
from serve import Work

# The same code, packaged so that it still builds.
DISTRIBUTION = "pydensecrf2"


class Side:
    adapter = "one CPU core"

    def __init__(self, ours: Message) -> None:
        pass

    def load(self, task: Task) -> Work:
        """It gets the Potts model, its quickest path. We multiply by the same matrices in full."""
        tensors, params = load_file(task.inputs), task.params
        _, labels, height, width = tensors["input"].shape
        energies = -tensors["input"].reshape(labels, -1)
        photo = np.ascontiguousarray(tensors["image"][0].transpose(1, 2, 0), np.uint8)

        def options(weights: str) -> Message:
            weight = -float(tensors["compatibility"][0, 0] * tensors[weights][0, 0])
            return {"compat": weight, "normalization": densecrf.NORMALIZE_AFTER}

        def run() -> np.ndarray:
            crf = densecrf.DenseCRF2D(width, height, labels)
            crf.setUnaryEnergy(energies)
            crf.addPairwiseGaussian(params["theta_gamma"], **options("spatial_weights"))
            thetas = params["theta_alpha"], params["theta_beta"]
            crf.addPairwiseBilateral(*thetas, photo, **options("bilateral_weights"))
            return np.array(crf.inference(params["iterations"]))

        return Work(run, np.asarray)
