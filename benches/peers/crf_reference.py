"""The dense CRF's mean field by its definition, in float64."""

import numpy as np
from protocol import Message


def simplices(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For points `[P, d]`, their corners' keys `[P, d + 1, d + 1]` and weights `[P, d + 1]`."""
    d = features.shape[1]
    n, axes = d + 1, np.arange(d + 1)
    scaled = features * n * np.sqrt(2 / (3 * axes[1:] * (axes[1:] + 1)))
    # On a fine grid the sums are exact, so that a true tie is not broken by their rounding.
    scaled = np.round(scaled * 2**36) / 2**36
    elevated = scaled @ (np.tri(d, n) - np.eye(d, n, 1) * axes)

    nearest = np.ceil(elevated / n - 0.5).astype(np.int64) * n
    place = np.argsort(nearest - elevated, kind="stable").argsort()
    place += nearest.sum(axis=1, keepdims=True) // n
    rank = place % n
    nearest += rank - place

    rising = np.take_along_axis((elevated - nearest) / n, (d - rank).argsort(), axis=1)
    weights = np.diff(rising, prepend=rising[:, -1:] - 1)
    return nearest[:, None] + axes[:, None] - n * (rank[:, None] > d - axes[:, None]), weights


class Lattice:
    """The permutohedral filter, for keys so small that one integer holds each."""

    def __init__(self, features: np.ndarray) -> None:
        keys, self.weights = simplices(features)
        n = keys.shape[1]
        radix = int(np.ptp(keys)) + 2 * n
        if radix ** (n - 1) >= 2**62:
            raise ValueError("the thetas are too small for this reference")
        # The last coordinate follows from the others.
        units = np.append(radix ** np.arange(n - 1), 0)
        table, corners = np.unique(keys @ units, return_inverse=True)
        self.corners, self.size = corners.reshape(self.weights.shape), table.size

        def find(wanted: np.ndarray) -> np.ndarray:
            """The vertices with these keys. A missing one is a spare vertex, which stays zero."""
            at = np.searchsorted(table, wanted) % self.size
            return np.where(table[at] == wanted, at, self.size)

        steps = n * units - units.sum()
        self.neighbours = [(find(table + step), find(table - step)) for step in steps]
        self.totals = self.filter(np.ones(len(features)))

    def filter(self, plane: np.ndarray) -> np.ndarray:
        terms = self.weights * plane[:, None]
        values = np.bincount(self.corners.ravel(), terms.ravel(), self.size + 1)
        for ahead, behind in self.neighbours:
            values[:-1] += (values[ahead] + values[behind]) / 2
        return np.einsum("pk,pk->p", values[self.corners], self.weights)

    def means(self, planes: np.ndarray) -> np.ndarray:
        return np.stack([self.filter(plane) for plane in planes]) / self.totals


def softmax(planes: np.ndarray) -> np.ndarray:
    powers = np.exp(planes - planes.max(axis=0))
    return powers / powers.sum(axis=0)


def probabilities(tensors: dict[str, np.ndarray], params: Message) -> np.ndarray:
    """The softmax of the operator's output, for one image."""
    t = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
    _, labels, height, width = t["input"].shape
    places = np.indices((height, width))[::-1].reshape(2, -1).T
    colours = t["image"].reshape(3, -1).T / params["theta_beta"]
    spatial = Lattice(places / params["theta_gamma"])
    bilateral = Lattice(np.hstack([places / params["theta_alpha"], colours]))

    unary = t["input"].reshape(labels, -1)
    q = softmax(unary)
    for _ in range(params["iterations"]):
        message = t["spatial_weights"] @ spatial.means(q)
        message += t["bilateral_weights"] @ bilateral.means(q)
        q = softmax(unary - t["compatibility"] @ message)
    return q.reshape(t["input"].shape)
