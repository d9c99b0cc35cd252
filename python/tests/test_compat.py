"""`install` and `python -m inbounds.compat`, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def python(tmp_path):
    """Writes `files` in a new folder, and runs Python there."""

    def run(*arguments, files=None, status=0, path=()):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        folders = [*(str(tmp_path / own) for own in path), os.environ.get("PYTHONPATH")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
        command = [sys.executable, *map(textwrap.dedent, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def test_pydensecrf_needs_no_torch(python):
    script = """
        import sys
        sys.modules["torch"] = sys.modules["mmcv"] = None
        import inbounds.compat
        inbounds.compat.install()
        hooks = list(sys.meta_path)
        inbounds.compat.install()
        assert sys.meta_path == hooks

        import pydensecrf.densecrf as dcrf, pydensecrf.eigen
        from pydensecrf.utils import unary_from_softmax
        ours = sys.modules["inbounds.densecrf"]
        assert dcrf is ours and ours.__spec__.name == "inbounds.densecrf"
        assert pydensecrf.eigen is ours.eigen
        assert unary_from_softmax is ours.utils.unary_from_softmax
    """
    assert python("-c", script).stderr == ""


def test_an_earlier_import_of_pydensecrf_is_reported(python):
    script = """
        import pydensecrf.densecrf, inbounds.compat, inbounds.densecrf
        inbounds.compat.install()
        from pydensecrf.densecrf import DenseCRF2D
        assert DenseCRF2D is inbounds.densecrf.DenseCRF2D
    """
    assert "call install() first" in python("-c", script).stderr


def test_install_after_mmcv_has_gone_without_its_extension(python):
    script = """
        import torch, mmcv.cnn.bricks.transformer, inbounds.compat
        inbounds.compat.install()
        from mmcv.cnn.bricks.transformer import MultiScaleDeformableAttention
        from mmcv.ops import get_compiler_version, nms
        print(nms(torch.tensor([[0.0, 0, 2, 2]] * 2), torch.tensor([0.1, 0.2]), 0.5)[1].tolist())
        print(get_compiler_version().split()[0])
    """
    assert python("-c", script).stdout.split() == ["[1]", "inbounds"]


# The names and the choice of path that GroundingDINO's attention has.
GROUNDING_DINO = """
    import torch
    try:
        from groundingdino import _C
    except ImportError:
        pass

    class MultiScaleDeformableAttnFunction(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *arguments):
            ctx.arguments = arguments
            return _C.ms_deform_attn_forward(*arguments)

        @staticmethod
        def backward(ctx, upstream):
            first, *rest = _C.ms_deform_attn_backward(*ctx.arguments[:5], upstream, 64)
            return first, None, None, *rest, None

    class MultiScaleDeformableAttention(torch.nn.Module):
        def forward(self, value, sizes, locations, weights):
            assert not value.is_cuda
            return multi_scale_deformable_attn_pytorch(value, sizes, locations, weights)
"""


@pytest.mark.parametrize("early", [True, False])
def test_attention_extensions(python, early):
    script = f"""
        import torch, inbounds.compat
        if {early}:
            inbounds.compat.install()
        else:
            import MultiScaleDeformableAttention as compiled
        from groundingdino.models.GroundingDINO.ms_deform_attn import MultiScaleDeformableAttention
        layer = MultiScaleDeformableAttention()
        inbounds.compat.install()
        if {early}:
            import MultiScaleDeformableAttention as compiled

        value = torch.tensor([2.0, 6, 100]).view(1, 3, 1, 1).requires_grad_()
        sizes, starts = torch.tensor([[1, 2], [1, 1]]), torch.tensor([0, 2])
        rest = torch.full((1, 1, 1, 2, 1, 2), 0.5), torch.tensor([0.75, 0.25]).view(1, 1, 1, 2, 1)
        output = layer(value, sizes, *rest)
        output.backward()
        assert (output.item(), value.grad.flatten().tolist()) == (28, [0.375, 0.375, 0.25])
        assert compiled.ms_deform_attn_forward(value, sizes, starts, *rest, 64).item() == 28
        compiled.other()
    """
    files = {
        "groundingdino/models/GroundingDINO/ms_deform_attn.py": GROUNDING_DINO,
        "MultiScaleDeformableAttention.py": "ms_deform_attn_forward = other = print",
    }
    failure = python("-c", script, files=files, status=1).stderr
    assert "no stand-in for MultiScaleDeformableAttention.other" in failure


REPORT = """
    import atexit, pickle, sys
    class Kept: pass
    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Kept())))))
    print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name)
    sys.exit(7)
"""


@pytest.mark.parametrize("target", [["app/tool.py"], ["app"], ["-m", "app.tool"], ["-m", "app"]])
def test_a_script_sees_what_plain_python_shows_it(python, target):
    files = {"app/__init__.py": "", "app/__main__.py": REPORT, "app/tool.py": REPORT}
    arguments = [*target, "--torchvision", "-m", "two words"]
    plain = python(*arguments, files=files, status=7)
    assert python("-m", "inbounds.compat", *arguments, status=7).stdout == plain.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "usage:"),
        (["--torch", "fails.py"], 2, "usage:"),
        (["absent.py"], 2, "can't open file"),
        (["-m", "absent.tool"], 1, "No module named absent.tool"),
        (["fails.py"], 1, "ZeroDivisionError"),
    ],
)
def test_failures(python, arguments, status, message):
    done = python("-m", "inbounds.compat", *arguments, files={"fails.py": "1 / 0"}, status=status)
    assert message in done.stderr


def test_spawned_workers_have_the_stand_ins_and_their_own_sitecustomize(python):
    script = """
        import sys
        assert "torch" not in sys.modules
        import pydensecrf.densecrf, sitecustomize, torch, torchvision

        def collate(_):
            boxes = torch.tensor([[0, 0, 1, torch.nan], [0, 0, 1, 1]])
            keep = torchvision.ops.nms(boxes, torch.ones(2), 0.5).tolist()
            return keep, pydensecrf.densecrf.__name__, sitecustomize.OWNER

        if __name__ == "__main__":
            options = {"num_workers": 1, "multiprocessing_context": "spawn"}
            print(*torch.utils.data.DataLoader([0], collate_fn=collate, **options), collate(0))
    """
    files = {"train.py": script, "own/sitecustomize.py": "OWNER = 'user'"}
    done = python("-m", "inbounds.compat", "--torchvision", "train.py", files=files, path=["own"])
    assert done.stdout.strip() == " ".join(["([1], 'inbounds.densecrf', 'user')"] * 2)
