"""Cleaning up a mask."""

import numpy as np
import pytest
from inbounds import errors, refine_mask

Y, X = np.indices((41, 57))
TRUTH = (X - 30) ** 2 + (Y - 19) ** 2 < 170
NOISE = np.random.default_rng(2).integers(0, 9, (*TRUTH.shape, 3))
PHOTO = (np.where(TRUTH[..., None], [200, 60, 40], [30, 90, 160]) + NOISE).astype(np.uint8)
ROUGH = np.roll(TRUTH, (2, -2), (0, 1))
CHANCE = np.where(ROUGH, 0.7, 0.3)


@pytest.mark.parametrize(
    ("mask", "options", "want"),
    [
        (ROUGH, {}, TRUTH),
        (np.asfortranarray(ROUGH * np.uint8(255)), {}, TRUTH * np.uint8(255)),
        (np.where(ROUGH == TRUTH, ROUGH * 2**40, -1), {"unknown": -1}, TRUTH * 2**40),
        (CHANCE, {}, TRUTH.astype("i4")),
        (CHANCE[None], {}, TRUTH.astype("i4")),
        (np.stack([CHANCE, 1 - CHANCE]), {}, (~TRUTH).astype("i4")),
        (np.log(CHANCE / (1 - CHANCE)), {"logits": True}, TRUTH.astype("i4")),
        (ROUGH, {"iterations": 0}, ROUGH),
        (ROUGH, {"spatial_weight": 0, "bilateral_weight": 0}, ROUGH),
    ],
)
def test_the_mask_moves_to_the_photos_edges(mask, options, want):
    labels, probabilities = refine_mask(PHOTO, mask, **options)
    assert labels.dtype == want.dtype and np.array_equal(labels, want)
    assert np.array_equal(probabilities.argmax(0) == 1, want != 0)
    np.testing.assert_allclose(probabilities.sum(0), 1, atol=1e-5)


def test_a_mask_of_one_label_stays():
    labels, probabilities = refine_mask(PHOTO, np.full(TRUTH.shape, 4))
    assert (labels == 4).all() and np.array_equal(probabilities, [np.ones(TRUTH.shape)])


@pytest.mark.parametrize(
    ("mask", "options", "words"),
    [
        (ROUGH.T, {}, r"\(57, 41\).*\(41, 57\)"),
        (ROUGH, {"logits": True}, "floats"),
        (ROUGH * 0, {"unknown": 0}, "all of mask"),
        (CHANCE * 255, {}, "probabilities"),
        (CHANCE * np.nan, {}, "probabilities"),
        (CHANCE, {"unknown": 1}, "unknown"),
        (ROUGH, {"theta_beta": 0}, "theta_beta"),
    ],
)
def test_a_bad_mask_is_named(mask, options, words):
    with pytest.raises(errors.Error, match=words):
        refine_mask(PHOTO, mask, **options)
