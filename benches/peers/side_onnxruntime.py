"""onnxruntime's WebGPU execution provider. On lavapipe it needs Mesa 26.

It may fall back to the CPU only in the models of `models.NEED_CPU`: its provider lacks nodes of
theirs, such as the Faster R-CNN's ROI align and NMS.
"""

import os

import numpy as np
import onnxruntime
import onnxruntime_ep_webgpu as webgpu
from adapters import dawn_backend, power_preference
from onnx import TensorProto, helper, numpy_helper
from protocol import Message, SideError, Task
from safetensors.numpy import load_file
from serve import Work


class Side:
    def __init__(self, ours: Message) -> None:
        self.settings = {"powerPreference": power_preference(ours)}
        # It takes no name for Metal, the only backend on a Mac.
        if dawn_backend(ours) != "Metal":
            self.settings["dawnBackendType"] = dawn_backend(ours)
        if ours["adapter"]["kind"] == "software":
            os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
        onnxruntime.register_execution_provider_library("webgpu", webgpu.get_library_path())
        devices = onnxruntime.get_ep_devices()
        self.devices = [device for device in devices if device.ep_name == webgpu.get_ep_name()][:1]
        if not self.devices:
            raise SideError("its WebGPU provider finds no device")
        self.adapter = "the only one that its options can select"

    def load(self, task: Task) -> Work:
        return self.load_model(task) if task.operator == "onnx" else self.load_layer(task)

    def load_layer(self, task: Task) -> Work:
        tensors, params = load_file(task.inputs), task.params
        node = helper.make_node(
            {"conv2d": "Conv", "conv_transpose2d": "ConvTranspose"}[task.operator],
            ["input", "weight", "bias"],
            ["output"],
            strides=[params["stride"]] * 2,
            pads=[params["pad_height"], params["pad_width"]] * 2,
            group=params["groups"],
        )
        graph = helper.make_graph(
            [node],
            "layer",
            [helper.make_tensor_value_info("input", TensorProto.FLOAT, tensors["input"].shape)],
            [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
            [numpy_helper.from_array(tensors[name], name) for name in ("weight", "bias")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        session = self.session(model.SerializeToString(), needs_cpu=False)
        feed = {"input": tensors["input"]}
        return Work(lambda: session.run(None, feed), lambda outputs: outputs[0])

    def load_model(self, task: Task) -> Work:
        session = self.session(task.params["model"], needs_cpu=task.params["needs_cpu"])
        names, feed = sorted(port.name for port in session.get_outputs()), load_file(task.inputs)
        return Work(lambda: session.run(names, feed), lambda parts: np.concatenate(parts, None))

    def session(self, model: bytes | str, *, needs_cpu: bool) -> onnxruntime.InferenceSession:
        """With `needs_cpu`, the nodes that the provider lacks may run on the CPU."""
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not needs_cpu)))
        # Idle threads that spin would take time from a software driver.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_provider_for_devices(self.devices, self.settings)
        session = onnxruntime.InferenceSession(model, options)
        session.disable_fallback()
        if webgpu.get_ep_name() not in session.get_providers():
            raise SideError("it would run on the CPU")
        return session
