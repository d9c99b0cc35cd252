"""`inbounds.densecrf` against pydensecrf itself."""

import doctest
import inspect
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import inbounds.densecrf as ours
import numpy as np
import pydensecrf.densecrf as theirs
import pydensecrf.eigen as their_eigen
import pydensecrf.utils as their_utils
import pytest
from inbounds import _native, errors
from inbounds.densecrf import eigen, utils
from PIL import Image

TOLERANCE = 2e-3
HEIGHT, WIDTH, LABELS = 23, 37, 5
PIXELS = HEIGHT * WIDTH
NORMALIZATIONS = ["NO_NORMALIZATION", "NORMALIZE_BEFORE", "NORMALIZE_AFTER", "NORMALIZE_SYMMETRIC"]

with Image.open(Path(__file__).parents[2] / "examples/assets/coffee.png") as file:
    PHOTO = np.array(file.convert("RGB"))
PATCH = PHOTO[40::9, 100::9][:HEIGHT, :WIDTH].copy()


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def started(dcrf):
    crf = dcrf.DenseCRF2D(WIDTH, HEIGHT, LABELS)
    crf.setUnaryEnergy(normal(LABELS, PIXELS))
    return crf


def usual(dcrf):
    crf = started(dcrf)
    crf.addPairwiseGaussian(sxy=3, compat=3)
    crf.addPairwiseBilateral(sxy=20, srgb=13, rgbim=PATCH, compat=5)
    return crf


def over(features, labels=3):
    def make(dcrf):
        crf = dcrf.DenseCRF(nvar=features.shape[1], nlabels=labels)
        crf.setUnaryEnergy(normal(labels, features.shape[1]))
        crf.addPairwiseEnergy(features=features, compat=3)
        return crf

    return make


def assert_close(got, want):
    got, want = np.array(got), np.array(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert np.abs(got - want).max() <= TOLERANCE


def assert_agree(make, iterations=5):
    reference = make(theirs)
    want = np.array(reference.inference(iterations))
    assert np.abs(want - reference.inference(0)).max() > 20 * TOLERANCE, "the kernels do nothing"
    assert_close(make(ours).inference(niter=iterations), want)


def test_the_oracle_is_the_real_one():
    assert theirs.DenseCRF is not ours.DenseCRF


def test_every_name_is_there():
    for real, own in [(theirs, ours), (their_eigen, eigen), (their_utils, utils)]:
        names = {name for name in dir(real) if name[0] != "_"} - {"Number", "np", "warning"}
        assert names <= set(own.__all__)
    for name in [*NORMALIZATIONS, "CONST_KERNEL", "DIAG_KERNEL", "FULL_KERNEL"]:
        assert getattr(ours, name) == getattr(theirs, name)
    assert {name for name in dir(theirs.DenseCRF2D) if name[0] != "_"} <= set(dir(ours.DenseCRF2D))
    for name in utils.__all__:
        real, own = (inspect.signature(getattr(m, name)).parameters for m in (their_utils, utils))
        assert [(p.name, p.default) for p in real.values()] == [
            (p.name, p.default) for p in own.values()
        ]


def test_the_docstring_s_example():
    assert doctest.testmod(ours) == (0, 7)


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
@pytest.mark.parametrize("form", ["number", "vector", "matrix"])
def test_each_normalisation_and_compatibility(normalization, form):
    compat = {
        "number": 3,
        "vector": normal(LABELS) - 3,
        "matrix": normal(LABELS, LABELS) - 3 * np.eye(LABELS, dtype=np.float32),
    }[form] * (0.03 if normalization == "NO_NORMALIZATION" else 1)

    def make(dcrf):
        crf, kind = started(dcrf), getattr(dcrf, normalization)
        crf.addPairwiseGaussian((3, 1.7), compat, dcrf.CONST_KERNEL, kind)
        crf.addPairwiseBilateral(
            (30, 11), (13, 20, 9), PATCH, compat, kernel=dcrf.FULL_KERNEL, normalization=kind
        )
        return crf

    assert_agree(make)


@pytest.mark.parametrize(("sxy", "srgb"), [(80, 13), (10, 13), (3, 3)])
def test_a_photo(sxy, srgb):
    photo = PHOTO[::3, ::3].copy()
    height, width, _ = photo.shape
    rough = 1 + (photo[::8, ::8, 0] // 86).repeat(8, 0).repeat(8, 1)[:height, :width]
    rough[::5] = 0

    def make(dcrf):
        crf = dcrf.DenseCRF2D(width, height, 3)
        crf.setUnaryEnergy(utils.unary_from_labels(rough, 3, gt_prob=0.7))
        crf.addPairwiseGaussian(3, 3)
        crf.addPairwiseBilateral(sxy, srgb, photo, 10)
        return crf

    assert_agree(make)


@pytest.mark.parametrize("dimensions", [1, 2, 3, 5, 6, 8, 11, 16])
def test_features_of_each_dimension(dimensions):
    assert_agree(over(normal(dimensions, 404) * np.float32(2 / dimensions**0.7)))


@pytest.mark.parametrize("shape", [(100,), (20, 30), (8, 10, 12)])
@pytest.mark.parametrize("theta", [1, 2, 3])
def test_grids_whose_points_lie_on_the_faces_of_their_simplices(shape, theta):
    sdims = (theta,) * len(shape)
    assert_agree(over(utils.create_pairwise_gaussian(sdims, shape)))
    assert_agree(over(utils.create_pairwise_bilateral(sdims, 0.3, normal(*shape) > 0)))


def test_many_kernels_added_between_inferences():
    crfs = [started(dcrf) for dcrf in (ours, theirs)]
    assert_close(*(crf.inference(3) for crf in crfs))
    for i in range(4):
        for crf in crfs:
            crf.addPairwiseGaussian(1 + i, 0.5)
            crf.addPairwiseEnergy(normal(1 + i, PIXELS), normal(LABELS), normalization=3 - i % 3)
        assert_close(*(crf.inference(3) for crf in crfs))


def test_stepping_and_the_divergence():
    crfs = usual(ours), usual(theirs)
    states = [crf.startInference() for crf in crfs]
    assert [np.array(own).shape for own in states[0]] == [(LABELS, PIXELS), (0, 0), (0, 0)]
    views = [np.asarray(state[0]) for state in states]
    for step in range(5):
        assert_close(*views)
        got, want = (crf.klDivergence(state[0]) for crf, state in zip(crfs, states, strict=True))
        assert got == pytest.approx(want, rel=1e-5)
        for crf, state, view in zip(crfs, states, views, strict=True):
            view[:, step] = np.eye(LABELS)[step]
            assert crf.stepInference(*state) is None
    assert_close(states[0][0], states[1][0])


def test_lattices_are_built_once(monkeypatch):
    builds, build = [], _native.MeanField
    monkeypatch.setattr(_native, "MeanField", lambda *given: builds.append(1) or build(*given))
    crf = usual(ours)
    state = crf.startInference()
    for _ in range(3):
        crf.stepInference(*state)
    assert_close(state[0], crf.inference(3))
    crf.setUnaryEnergy(-normal(LABELS, PIXELS))
    crf.klDivergence(crf.inference(1))
    assert len(builds) == 1


def test_no_unary_energy():
    def results(dcrf):
        crf = dcrf.DenseCRF2D(WIDTH, HEIGHT, LABELS)
        crf.addPairwiseGaussian(2, normal(LABELS))
        state = crf.startInference()
        first = np.array(state[0])
        crf.stepInference(*state)
        return first, state[0], crf.inference(2), crf.klDivergence(state[0]) / PIXELS

    for got, want in zip(results(ours), results(theirs), strict=True):
        assert_close(got, want)


def test_unary_objects():
    weights, features = normal(LABELS, 4), normal(4, PIXELS)
    for unary in [
        lambda d: d.ConstUnary(weights @ features),
        lambda d: d.LogisticUnary(weights, features),
    ]:

        def make(dcrf, unary=unary):
            crf = usual(dcrf)
            crf.setUnary(unary(dcrf))
            return crf

        assert_agree(make)

    def with_features(dcrf):
        crf = usual(dcrf)
        crf.setUnaryEnergy(normal(LABELS, PIXELS), f=normal(PIXELS, PIXELS) / 30)
        return crf

    assert_agree(with_features)


def test_an_infinite_energy_rules_its_label_out():
    energies = normal(LABELS, PIXELS)
    energies[1:, ::3] = np.inf

    def make(dcrf):
        crf = usual(dcrf)
        crf.setUnaryEnergy(energies)
        return crf

    assert_agree(make)
    crf = make(ours)
    state = crf.startInference()
    crf.stepInference(*state)
    assert (np.array(state[0])[1:, ::3] == 0).all()
    assert abs(crf.klDivergence(state[0])) < 100 * PIXELS


def test_features_past_pydensecrf_s_16_bit_keys():
    # Keys of 16 bits would wrap, and make neighbours of these two points.
    crf = ours.DenseCRF(2, 2)
    crf.setUnaryEnergy([[0, 1], [1, 0]])
    crf.addPairwiseEnergy([[0, 65536 * 3**0.5 / 2]], 3)
    own = 1 / (1 + np.exp(-1))
    expected = 1 / (1 + np.exp(-1 - 3 * (2 * own - 1)))
    assert np.diag(crf.inference(1)) == pytest.approx([expected] * 2, abs=1e-5)


def test_arrays_of_any_type_and_strides_are_copied():
    energies, image = np.asfortranarray(normal(LABELS, PIXELS), np.float64), PATCH.astype("f4")
    crf = ours.DenseCRF2D(np.int64(WIDTH), HEIGHT, LABELS)
    crf.setUnaryEnergy(energies)
    crf.addPairwiseGaussian(np.array([3, 3]), np.float32(3))
    crf.addPairwiseBilateral(20, [13] * 3, image[::-1].copy()[::-1], (-5 * np.eye(LABELS)).tolist())
    energies[:] = 0
    assert_close(crf.inference(5), usual(theirs).inference(5))

    features = normal(2, 404)
    crf, want = over(features)(ours), over(features)(theirs).inference(2)
    features[:] = 0
    assert_close(crf.inference(2), want)


def test_threads_share_a_crf_and_results_repeat():
    crf = usual(ours)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: np.array(crf.inference(3)).tobytes(), range(6)))
    assert set(results) == {np.array(usual(ours).inference(3)).tobytes()}


def test_no_pixels_and_one_label():
    for width, labels in [(0, 3), (4, 1)]:
        crf = ours.DenseCRF2D(width, 2, labels)
        crf.setUnaryEnergy(np.zeros((labels, 2 * width)))
        crf.addPairwiseBilateral(3, 3, np.zeros((2, width, 3)), 1)
        assert np.array_equal(crf.inference(2), np.ones((labels, 2 * width)))


def test_eigen_s_holders():
    for name, values in [("vectorXf", normal(4)), ("matrixXf", normal(3, 4))]:
        own, real = getattr(eigen, name)(values), getattr(their_eigen, name)(values)
        assert type(own).__name__ == type(real).__name__
        assert_close(own, real)
        assert np.array(type(own)()).shape == np.array(type(real)()).shape
        np.array(own)[:] = 0
        assert np.array_equal(np.asarray(own, np.float64), values)
    assert type(np.argmax(eigen.matrixXf(normal(3, 4)), axis=0)) is np.ndarray
    with pytest.raises(errors.ShapeError, match="MatrixXf"):
        eigen.matrixXf(normal(4))


LABEL_MAP = np.arange(24).reshape(4, 6) % 3
SCORES = np.random.default_rng(0).dirichlet([0.1] * 3, (4, 6)).transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("unary_from_labels", (LABEL_MAP, 2, 0.7)),
        ("unary_from_labels", (LABEL_MAP.astype(np.uint8), 4, 0.6, False)),
        ("unary_from_softmax", (SCORES,)),
        ("unary_from_softmax", (SCORES.astype(np.float32), 0.8, None)),
        ("create_pairwise_gaussian", ((3, 0.7, 2), (2, 3, 4))),
        ("create_pairwise_bilateral", ((3, 7), 13, PATCH, 2)),
        ("create_pairwise_bilateral", ((3, 7), (5, 6, 7), SCORES, 0)),
        ("create_pairwise_bilateral", ((3, 7), (5,), PATCH, 2)),
        ("create_pairwise_bilateral", ((3, 7, 2), (0.1,), SCORES)),
    ],
)
def test_utils(name, arguments):
    got, want = getattr(utils, name)(*arguments), getattr(their_utils, name)(*arguments)
    assert got.dtype == want.dtype and got.flags.c_contiguous
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-6)


def test_the_old_names_of_utils():
    for name, arguments in [("compute_unary", (LABEL_MAP, 3)), ("softmax_to_unary", (SCORES, 0.9))]:
        with pytest.warns(DeprecationWarning, match=name):
            got = getattr(utils, name)(*arguments)
        np.testing.assert_allclose(got, getattr(their_utils, name)(*arguments), rtol=1e-6)


def energies_with(value, labels=1):
    energies = normal(LABELS, PIXELS)
    energies[:labels, 7] = value
    return energies


@pytest.mark.parametrize(
    ("error", "says", "call"),
    [
        (ValueError, "w is -1", lambda _: ours.DenseCRF2D(-1, 2, 2)),
        (ValueError, "nlabels is 0", lambda _: ours.DenseCRF(4, 0)),
        (TypeError, "nvar", lambda _: ours.DenseCRF(2.5, 2)),
        (ValueError, "4096", lambda _: ours.DenseCRF(1, 5000).inference(1)),
        (ValueError, "elements", lambda _: ours.DenseCRF2D(10**6, 10**6, 2)),
        (ValueError, r"\(5, 851\)", lambda crf: crf.setUnaryEnergy(normal(PIXELS, LABELS))),
        (ValueError, "labels, pixels", lambda crf: crf.setUnaryEnergy(normal(5, HEIGHT, WIDTH))),
        (ValueError, "pixel 7", lambda crf: crf.setUnaryEnergy(energies_with(np.nan))),
        (ValueError, "pixel 7", lambda crf: crf.setUnaryEnergy(energies_with(-np.inf))),
        (ValueError, "pixel 7", lambda crf: crf.setUnaryEnergy(energies_with(np.inf, LABELS))),
        (ValueError, "K", lambda crf: crf.setUnaryEnergy(normal(LABELS, 2), normal(3, PIXELS))),
        (TypeError, "ConstUnary", lambda crf: crf.setUnary(ours.Unary())),
        (ValueError, "sxy is 0", lambda crf: crf.addPairwiseGaussian(0, 1)),
        (ValueError, "srgb", lambda crf: crf.addPairwiseBilateral(1, (1, 2), PATCH, 1)),
        (ValueError, "rgbim", lambda crf: crf.addPairwiseBilateral(1, 1, PATCH[..., :2], 1)),
        (TypeError, "rgbim", lambda crf: crf.addPairwiseBilateral(1, 1, None, 1)),
        (ValueError, "compat", lambda crf: crf.addPairwiseGaussian(1, normal(LABELS + 1))),
        (ValueError, "compat", lambda crf: crf.addPairwiseGaussian(1, np.nan)),
        (ValueError, "DIAG_KERNEL", lambda crf: crf.addPairwiseGaussian(1, 1, kernel=3)),
        (ValueError, "NORMALIZE", lambda crf: crf.addPairwiseGaussian(1, 1, normalization=4)),
        (ValueError, "851", lambda crf: crf.addPairwiseEnergy(normal(PIXELS, 2), 1)),
        (ValueError, "limit is 16", lambda crf: crf.addPairwiseEnergy(normal(17, PIXELS), 1)),
        (ValueError, r"\[0, 7\]", lambda crf: crf.addPairwiseEnergy(energies_with(np.inf), 1)),
        (ValueError, "niter is -1", lambda crf: crf.inference(-1)),
        (ValueError, "1000", lambda crf: crf.inference(1001)),
        (TypeError, "MatrixXf", lambda crf: crf.klDivergence(normal(LABELS, PIXELS))),
        (ValueError, "Q has shape", lambda crf: crf.stepInference(*[eigen.MatrixXf()] * 3)),
        (ValueError, "probab", lambda crf: crf.klDivergence(eigen.matrixXf(energies_with(np.nan)))),
        (ValueError, "holds 2", lambda _: utils.unary_from_labels(LABEL_MAP, 2, 0.7, False)),
        (ValueError, "gt_prob", lambda _: utils.unary_from_labels(LABEL_MAP, 3, 1)),
        (TypeError, "integers", lambda _: utils.unary_from_labels(SCORES, 3, 0.7)),
        (ValueError, "scale", lambda _: utils.unary_from_softmax(SCORES, 2)),
        (ValueError, "sdims", lambda _: utils.create_pairwise_gaussian((1, 0), (3, 4))),
        (ValueError, "schan", lambda _: utils.create_pairwise_bilateral((1, 1), [1] * 4, PATCH, 2)),
    ],
)
def test_bad_input_is_named_and_changes_nothing(error, says, call):
    crf = started(ours)
    with pytest.raises(error, match=says) as caught:
        call(crf)
    assert isinstance(caught.value, errors.Error)
    assert_close(crf.inference(1), started(theirs).inference(1))


def test_limits_of_the_library_are_reported_by_the_inference():
    with pytest.raises(errors.TooLargeError, match=r"kernel 0.*2\^24"):
        over(normal(2, 8) * np.float32(1e9))(ours).inference(1)
    crf = usual(ours)
    crf.addPairwiseGaussian(1, 1e13)
    with pytest.raises(errors.InvalidArgumentError, match="weight of kernel 2"):
        crf.inference(1)


@pytest.mark.parametrize("dimensions", [1, 2, 4, 7, 12])
@pytest.mark.parametrize("count", [28, 29, 30, 63])
def test_points_around_an_empty_origin(dimensions, count):
    """pydensecrf pads them to a multiple of 4 with points there, whose vertices pass messages."""
    directions = normal(dimensions, count)
    features = directions / np.linalg.norm(directions, axis=0) * (0.8 + dimensions**0.5 / 2)
    assert_agree(over(np.ascontiguousarray(features, np.float32)))


def test_a_theta_of_a_small_part_of_a_pixel():
    def make(dcrf):
        crf = started(dcrf)
        crf.addPairwiseBilateral((0.06, 30), 20, PATCH, 3)
        crf.addPairwiseGaussian(0.04, 3, normalization=dcrf.NO_NORMALIZATION)
        return crf

    assert_agree(make)
