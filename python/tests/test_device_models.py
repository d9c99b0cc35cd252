"""Small models on the PyTorch device. `scripts/python/device_models.py` has the large ones."""

import runpy
import sys
from argparse import Namespace
from functools import partial

import pytest
import torch
from stand_ins import import_on_stand_ins
from support import ROOT, python
from torch import nn
from torchvision.models import VisionTransformer, detection
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign

script = Namespace(**runpy.run_path(str(ROOT / "scripts/python/device_models.py")))


pytestmark = pytest.mark.usefixtures("device")


def mask_rcnn(weights_backbone, num_classes, **options):
    trunk = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.BatchNorm2d(8), nn.ReLU())
    trunk.out_channels = 8
    return detection.MaskRCNN(
        trunk,
        rpn_anchor_generator=detection.rpn.AnchorGenerator(((16, 40),)),
        box_roi_pool=MultiScaleRoIAlign(["0"], 3, 2),
        box_head=detection.faster_rcnn.TwoMLPHead(8 * 9, 16),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(16, num_classes),
        mask_roi_pool=MultiScaleRoIAlign(["0"], 4, 2),
        mask_head=MaskRCNNHeads(8, [8], 1, nn.BatchNorm2d),
        mask_predictor=MaskRCNNPredictor(8, 8, num_classes),
        **options,
    )


def transformer():
    case = script.classifier("squeezenet1_1", 24)
    case.model = VisionTransformer(24, 8, 2, 2, 12, 20, num_classes=script.CLASSES)
    return case


MODELS = {
    "mask_rcnn": partial(script.detector, mask_rcnn, **script.R_CNN),
    "transformer": transformer,
    "shufflenet": partial(script.classifier, "shufflenet_v2_x0_5"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_step_and_a_prediction_match_the_cpus(monkeypatch, name):
    monkeypatch.setitem(script.MODELS, name, MODELS[name])
    assert script.check(name, Namespace(seed=0, explain=False, usual_weights=False))


def test_a_detector_may_find_nothing():
    case = script.detector(mask_rcnn, box_score_thresh=1.0)
    with torch.no_grad():
        found = case.model.to("inbounds").eval()([torch.rand(3, 40, 50).to("inbounds")])
    assert found[0]["masks"].shape == (0, 1, 40, 50)


def test_mmengines_instances_take_indices_of_the_device(monkeypatch):
    # The hook acts on an import, or on what is imported when it is put in.
    monkeypatch.setattr(
        sys, "meta_path", [own for own in sys.meta_path if "compat" not in str(own)]
    )
    instances = import_on_stand_ins("mmengine.structures").InstanceData(names=list("abc"))
    assert instances[torch.tensor([True, False, True]).to("inbounds")].names == ["a", "c"]
    assert instances[torch.tensor([2, 1]).to("inbounds")].names == ["c", "b"]


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="later versions of PyTorch lack it")
def test_a_traced_model_follows_its_input():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).eval().requires_grad_(False)
    seen, other = torch.randn(2, 1, 3, 5, 6)
    expected = model(other)
    traced = torch.jit.trace(model.to("inbounds"), seen.to("inbounds"), check_trace=False)
    torch.testing.assert_close(traced(other.to("inbounds")).cpu(), expected)


def test_transformers_makes_its_position_embeddings_on_the_host(tmp_path):
    (folder := tmp_path / "transformers/models/any").mkdir(parents=True)
    (tmp_path / "transformers/__init__.py").touch()
    for name in "early", "late":
        (folder / f"modeling_{name}.py").write_text(
            "import torch\n"
            "def build_2d_sinusoidal_position_embedding(height, device=None):\n"
            "    return torch.arange(height, dtype=torch.float64, device=device).float()\n"
        )
    program = """
        import inbounds.torch
        from transformers.models.any import modeling_early
        inbounds.torch.register()
        from transformers.models.any import modeling_late
        for module in modeling_early, modeling_late:
            found = module.build_2d_sinusoidal_position_embedding(3, "inbounds")
            assert (found.device.type, found.tolist()) == ("inbounds", [0, 1, 2])
    """
    python(program, cwd=tmp_path)
