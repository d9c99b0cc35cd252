"""The public names. One that has been released can never go, so each is added on purpose."""

import importlib
import inspect
from pathlib import Path

import inbounds
import inbounds.torch
import pytest
import torch

ROI_OPERATORS = "roi_pool roi_align roi_align_rotated ps_roi_pool ps_roi_align"
PUBLIC = {
    "inbounds": """
        ClassScore CocoScores Error Object Prediction Predictor RefinedMask Scores Step Validated
        __version__ adapter compat densecrf errors onnx ops refine_mask train""",
    "inbounds.compat": "install",
    "inbounds.densecrf": """
        CONST_KERNEL DIAG_KERNEL FULL_KERNEL NORMALIZE_AFTER NORMALIZE_BEFORE NORMALIZE_SYMMETRIC
        NO_NORMALIZATION ConstUnary DenseCRF DenseCRF2D KernelType LogisticUnary NormalizationType
        Unary eigen utils""",
    "inbounds.densecrf.eigen": "MatrixXf VectorXf matrixXf vectorXf",
    "inbounds.densecrf.utils": """
        compute_unary create_pairwise_bilateral create_pairwise_gaussian softmax_to_unary
        unary_from_labels unary_from_softmax""",
    "inbounds.errors": """
        DTypeError DeviceLostError Error FileError ForkedError InternalError InvalidArgumentError
        InvalidDataError InvalidIndexError MissingFileError ModelError NoAdapterError
        OutOfMemoryError ShapeError TooLargeError UnsupportedError""",
    "inbounds.onnx": """
        ExecutionMode GraphOptimizationLevel InferenceSession ModelMetadata NodeArg RunOptions
        SessionOptions get_available_providers get_device set_default_logger_severity""",
    "inbounds.ops": f"""
        AngleDirection AngleUnit box_iou box_iou_rotated nms nms_rotated {ROI_OPERATORS}""",
    "inbounds.torch": "ops register",
    "inbounds.torch.ops": f"""
        box_iou_rotated deform_conv2d deformable_attention dense_crf nms nms_rotated
        {ROI_OPERATORS}""",
    "torch.inbounds": """
        current_device device device_count empty_cache get_amp_supported_dtype get_device_name
        get_rng_state is_available is_initialized manual_seed manual_seed_all max_memory_allocated
        max_memory_reserved mem_get_info memory_allocated memory_reserved memory_stats
        reset_peak_memory_stats set_device set_rng_state synchronize""",
}


@pytest.fixture(params=PUBLIC)
def name(request):
    return request.param


@pytest.fixture
def module(name, device):
    return torch.inbounds if name == "torch.inbounds" else importlib.import_module(name)


def test_no_other_module_is_public():
    root = Path(inbounds.__file__).parent
    paths = [path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py")]
    names = [".".join(path.parts).removesuffix(".__init__") for path in paths]
    assert {own for own in names if "._" not in own} == set(PUBLIC) - {"torch.inbounds"}


def test_a_module_has_its_names_and_no_helper(name, module):
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    ours = {
        key
        for key, value in vars(module).items()
        if inspect.isfunction(value) or inspect.isclass(value)
        if value.__module__.startswith("inbounds") and not key.startswith("_")
    }
    assert ours - set(inbounds.errors.__all__) <= set(module.__all__)


def test_all_that_is_public_has_a_docstring(module):
    public = [getattr(module, name) for name in module.__all__]
    for own in [own for own in public if inspect.isclass(own)]:
        public += [value for name, value in vars(own).items() if not name.startswith("_")]
    documented = [own for own in public if inspect.isclass(own) or inspect.isfunction(own)]
    assert documented and [own for own in [module, *documented] if not own.__doc__] == []
