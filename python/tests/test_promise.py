"""Errors, threads, signals, forks and exits."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from inbounds import ops
from onnx import helper
from support import onnx_model, python

KEEP = "inbounds.ops.nms([[0, 0, 2, 2], [0, 0, 2, 3]], [1, 2], 0.5).tolist()"


@pytest.fixture(scope="module")
def slow_model(tmp_path_factory):
    """Its one run takes minutes on any device: 4 × 10¹⁵ operations."""
    body = helper.make_graph(
        [helper.make_node("MatMul", ["old", "old"], ["new"])],
        "body",
        [
            helper.make_tensor_value_info(name, kind, shape)
            for name, kind, shape in [("turn", 7, []), ("go", 9, []), ("old", 1, [2048, 2048])]
        ],
        [helper.make_tensor_value_info("go", 9, []), helper.make_tensor_value_info("new", 1, None)],
    )
    nodes = [helper.make_node("Loop", ["turns", "", "x"], ["y"], body=body)]
    ports = [[(name, "f4", [2048, 2048])] for name in "xy"]
    path = tmp_path_factory.mktemp("slow") / "model.onnx"
    path.write_bytes(onnx_model(nodes, *ports, {"turns": np.array(240_000)}))
    return path


SLOW = """
import inbounds, numpy, os, signal, sys, threading, time
session = inbounds.onnx.InferenceSession(sys.argv[1])
def work():
    session.run(None, {"x": numpy.eye(2048, dtype="f4")})
    print("finished")
"""


def test_threads_share_the_device_and_keep_their_errors():
    def pool(seed):
        cells = np.random.default_rng(seed).random((1, 3, 9, 7), np.float32)
        if seed % 3 == 0:
            with pytest.raises(ValueError, match="roi_pool"):
                ops.roi_pool(cells, [[seed + 1, 0, 0, 6, 8]], 1, strict=True)
        got = ops.roi_pool(cells, [[0, 0, 0, 6, 8]], 1)
        return np.array_equal(got, cells.max((2, 3), keepdims=True))

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(pool, range(96)))


def test_ctrl_c_ends_a_wait_and_the_next_call_works(slow_model):
    # The timer can only fire if the work has released the GIL.
    code = f"""{SLOW}
threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    work()
except KeyboardInterrupt:
    print({KEEP})
"""
    assert python(code, slow_model).stdout == "[1]\n"


@pytest.mark.parametrize(
    ("ending", "status"), [("pass", 0), ("sys.exit(7)", 7), ("1 / 0", 1)], ids=str
)
def test_the_interpreter_exits_with_work_in_flight(slow_model, tmp_path, ending, status):
    code = f"""{SLOW}
import atexit
atexit.register(print, "bye")
unflushed = open(sys.argv[2], "w")
unflushed.write("kept")
threading.Thread(target=lambda: session.run(None, dict(x=numpy.eye(2048))), daemon=True).start()
time.sleep(1)
del unflushed
{ending}
"""
    done = python(code, slow_model, tmp_path / "file", status=status)
    assert (done.stdout, (tmp_path / "file").read_text()) == ("bye\n", "kept")


@pytest.mark.parametrize("seconds", [0, 0.02, 0.1, 0.5])
def test_it_exits_while_threads_open_the_device_and_compile(seconds):
    code = f"""
        import inbounds, threading, time
        def work():
            while True:
                {KEEP}
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep({seconds})
    """
    errors = python(code, env=os.environ | {"MESA_SHADER_CACHE_DISABLE": "true"}).stderr
    assert [line for line in errors.splitlines() if "software driver" not in line] == []


def test_a_call_works_while_the_interpreter_shuts_down():
    code = f"""
        import atexit, inbounds
        class Last:
            def __del__(self, nms=inbounds.ops.nms, print=print):
                print(nms([[0, 0, 1, 1]], [1], 0.5).shape)
        last = Last()
        atexit.register(lambda: print({KEEP}))
    """
    assert python(code).stdout == "[1]\n(1,)\n"


def test_notices_go_to_logging():
    code = """
        import inbounds, logging, numpy, sys
        logging.basicConfig(stream=sys.stdout, format="%(name)s %(levelname)s %(message)s")
        print(inbounds.ops.roi_align(numpy.ones((1, 1, 4, 4)), [[5, 0, 0, 2, 2]], 1).item())
    """
    done = python(code)
    *notices, result = done.stdout.splitlines()
    assert (result, done.stderr) == ("0.0", "")
    assert any(line.startswith("inbounds WARNING roi_align") for line in notices)


def test_a_smaller_call_works_after_the_budget_is_exhausted():
    code = """
        import gc, inbounds, numpy
        gc.disable()
        def pool(bins):
            cells = numpy.ones((1, 64, 200, 200), "f4")
            return inbounds.ops.roi_pool(cells, [[0, 0, 0, 9, 9]], bins)
        for _ in range(8):
            try:
                pool(2000)
            except MemoryError as error:
                assert isinstance(error, inbounds.errors.OutOfMemoryError)
                assert "roi_pool" in str(error) and "INBOUNDS_MEMORY_BUDGET" in str(error), error
                print(pool(1).sum())
    """
    assert python(code, env=os.environ | {"INBOUNDS_MEMORY_BUDGET": "32MiB"}).stdout == "64.0\n" * 8


def test_no_adapter_is_an_error_of_the_first_call_and_not_of_the_import():
    code = """
        import inbounds, os
        try:
            inbounds.adapter()
        except inbounds.errors.NoAdapterError as error:
            print(error)
        del os.environ["WGPU_ADAPTER_NAME"]
        assert inbounds.adapter()
    """
    assert "nonesuch" in python(code, env=os.environ | {"WGPU_ADAPTER_NAME": "nonesuch"}).stdout


def test_only_a_worker_forked_after_the_device_opened_is_refused(tmp_path):
    script = tmp_path / "workers.py"
    script.write_text(f"""
import inbounds, multiprocessing, os, sys
def keep():
    return {KEEP}
def in_worker(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        try:
            return pool.apply(keep)
        except inbounds.errors.ForkedError as error:
            return "spawning" in str(error)
if __name__ == "__main__":
    try:
        inbounds.refine_mask(b"no photo", [[0]])  # It starts a thread, but opens no device.
    except inbounds.Error:
        pass
    print(in_worker("fork"), keep(), *map(in_worker, ["fork", "spawn", "forkserver"]), flush=True)
    if os.fork() == 0:
        sys.exit(5)
    print(os.waitstatus_to_exitcode(os.wait()[1]), keep())
""")
    code = "import subprocess, sys; sys.exit(subprocess.call([sys.executable, sys.argv[1]]))"
    assert python(code, script).stdout == "[1] [1] True [1] [1]\n5 [1]\n"
