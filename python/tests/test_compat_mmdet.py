"""mmdetection's own models, made small, train and predict with mmcv-lite and no compiler."""

from pathlib import Path

import pytest
import torch
from mmengine import Config, DefaultScope
from mmengine.optim import OptimWrapper
from stand_ins import counted, import_on_stand_ins

STEPS = 4
RESNET_18 = {"backbone.depth": 18, "backbone.init_cfg": None}
FASTER_RCNN = {
    "neck.out_channels": 16,
    "rpn_head.in_channels": 16,
    "rpn_head.feat_channels": 16,
    "roi_head.bbox_roi_extractor.out_channels": 16,
    # Every box of so small a photo is pooled from the first level.
    "roi_head.bbox_roi_extractor.finest_scale": 128,
    "roi_head.bbox_head.in_channels": 16,
    "roi_head.bbox_head.fc_out_channels": 32,
    "roi_head.bbox_head.num_classes": 3,
    "train_cfg.rcnn.sampler.num": 32,
    "test_cfg.rpn.max_per_img": 50,
    "test_cfg.rcnn.score_thr": 0.0,
}
# Only bottleneck blocks can be deformable.
NARROW_RESNET_50 = {
    "backbone.init_cfg": None,
    "backbone.base_channels": 4,
    "backbone.stem_channels": 4,
    "backbone.zero_init_residual": False,
    "neck.in_channels": [16, 32, 64, 128],
}


def train_and_predict(config, changes, learner):
    """The calls of a training step and of a prediction. `learner` gets its gradient through us."""
    testing = import_on_stand_ins("mmdet.testing")
    import_on_stand_ins("mmdet.models")
    from mmdet.registry import MODELS

    settings = Config.fromfile(Path(testing.__file__).parents[1] / ".mim" / "configs" / config)
    settings.merge_from_dict({f"model.{key}": value for key, value in changes.items()})
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(settings.model)
        model.init_weights()
    batch = testing.demo_mm_inputs(2, [[3, 64, 96]] * 2, [2, 3], num_classes=3)
    optimizer = OptimWrapper(torch.optim.Adam(model.parameters(), 2e-4))
    before = model.get_parameter(learner).detach().clone()

    model.train()
    losses = []
    for _ in range(STEPS):
        with counted() as step:
            losses.append(model.train_step(batch, optimizer))
    assert all(own["loss"].isfinite() for own in losses)
    # The box loss also grows with the number of proposals that match.
    assert losses[-1]["loss_cls"] < losses[0]["loss_cls"]
    assert not torch.equal(model.get_parameter(learner), before)

    with counted() as prediction, torch.no_grad():
        photos = model.eval().test_step(batch)
    assert len(photos) == 2
    for photo in photos:
        assert len(photo.pred_instances) > 0
        assert photo.pred_instances.bboxes.isfinite().all()
    return step, prediction


def test_faster_rcnn():
    changes = {**RESNET_18, **FASTER_RCNN, "neck.in_channels": [64, 128, 256, 512]}
    config = "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
    step, prediction = train_and_predict(config, changes, "neck.fpn_convs.0.conv.weight")
    assert step == {"nms": 2, "roi_align": 2}
    assert prediction == {"nms": 4, "roi_align": 1}


@pytest.mark.parametrize(
    ("config", "passes"),
    [
        ("dcn/faster-rcnn_r50-dconv-c3-c5_fpn_1x_coco.py", 3),
        ("dcnv2/faster-rcnn_r50-mdconv-c3-c5_fpn_1x_coco.py", 2),
    ],
)
def test_deformable_resnet(config, passes):
    changes, learner = (
        {**NARROW_RESNET_50, **FASTER_RCNN},
        "backbone.layer2.0.conv2.conv_offset.weight",
    )
    step, prediction = train_and_predict(config, changes, learner)
    layers = 4 + 6 + 3
    assert step == {"deform_conv2d": layers * passes, "nms": 2, "roi_align": 2}
    assert prediction == {"deform_conv2d": layers, "nms": 4, "roi_align": 1}


def test_deformable_detr():
    changes = {
        **RESNET_18,
        "neck.in_channels": [128, 256, 512],
        "num_queries": 40,
        "encoder.num_layers": 1,
        "decoder.num_layers": 2,
        "bbox_head.num_classes": 3,
    }
    config = "deformable_detr/deformable-detr_r50_16xb2-50e_coco.py"
    learner = "encoder.layers.0.self_attn.sampling_offsets.weight"
    step, prediction = train_and_predict(config, changes, learner)
    assert step == {"deformable_attention": 6}
    assert prediction == {"deformable_attention": 3}
