//! Writes ONNX models, with the field numbers of `onnx.proto`.

// `TensorProto.DataType`.
pub const FLOAT: i64 = 1;
pub const UINT8: i64 = 2;
pub const INT32: i64 = 6;
pub const INT64: i64 = 7;
pub const BOOL: i64 = 9;
pub const FLOAT16: i64 = 10;

/// An encoded protobuf message.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, value: u64) -> Self {
        prost::encoding::encode_varint(value, &mut self.0);
        self
    }

    pub fn int(self, tag: u64, value: i64) -> Self {
        self.varint(tag << 3).varint(value as u64)
    }

    pub fn bytes(self, tag: u64, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self.varint(tag << 3 | 2).varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }

    fn ints(self, tag: u64, values: &[i64]) -> Self {
        values.iter().fold(self, |message, &value| message.int(tag, value))
    }
}

/// A `TensorProto` with no data yet.
pub fn tensor(name: &str, element: i64, shape: &[i64]) -> Message {
    Message::default().ints(1, shape).int(2, element).bytes(8, name)
}

/// A `StringStringEntryProto`.
pub fn entry(key: &str, value: &str) -> Vec<u8> {
    Message::default().bytes(1, key).bytes(2, value).0
}

pub struct Node(pub Message);

/// From text such as `y = Clip x _ most`, where `_` is an input that is left out.
pub fn node(text: &str) -> Node {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let mut words = call.split(' ');
    let message = Message::default().bytes(4, words.next().unwrap());
    let message = words.fold(message, |message, name| message.bytes(1, name.trim_matches('_')));
    Node(outputs.split(' ').fold(message, |message, name| message.bytes(2, name)))
}

impl Node {
    fn attribute(self, name: &str, kind: i64, value: Message) -> Self {
        Self(self.0.bytes(5, value.bytes(1, name).int(20, kind).0))
    }

    pub fn int(self, name: &str, value: i64) -> Self {
        self.attribute(name, 2, Message::default().int(3, value))
    }

    pub fn ints(self, name: &str, values: &[i64]) -> Self {
        self.attribute(name, 7, Message::default().ints(8, values))
    }

    pub fn text(self, name: &str, value: &str) -> Self {
        self.attribute(name, 3, Message::default().bytes(4, value))
    }

    pub fn graph(self, name: &str, graph: Graph) -> Self {
        self.attribute(name, 5, Message::default().bytes(6, graph.0.0))
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        node(text)
    }
}

#[derive(Clone, Default)]
pub struct Graph(Message);

/// A negative size is the dimension named `n`.
fn declared(name: &str, element: i64, shape: Option<&[i64]>) -> Vec<u8> {
    let new = Message::default;
    let dim = |size| if size < 0 { new().bytes(2, "n") } else { new().int(1, size) };
    let dims =
        shape.map(|sizes| sizes.iter().fold(new(), |dims, &size| dims.bytes(1, dim(size).0)));
    let tensor = dims.into_iter().fold(new().int(1, element), |kind, dims| kind.bytes(2, dims.0));
    new().bytes(1, name).bytes(2, new().bytes(1, tensor.0).0).0
}

impl Graph {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn input(self, name: &str, element: i64, shape: &[i64]) -> Self {
        Self(self.0.bytes(11, declared(name, element, Some(shape))))
    }

    pub fn output(self, name: &str, element: i64) -> Self {
        Self(self.0.bytes(12, declared(name, element, None)))
    }

    pub fn untyped_output(self, name: &str) -> Self {
        Self(self.0.bytes(12, Message::default().bytes(1, name).0))
    }

    pub fn shaped_output(self, name: &str, element: i64, shape: &[i64]) -> Self {
        Self(self.0.bytes(12, declared(name, element, Some(shape))))
    }

    pub fn constant(self, tensor: Message) -> Self {
        Self(self.0.bytes(5, tensor.0))
    }

    pub fn floats(self, name: &str, shape: &[i64], values: &[f32]) -> Self {
        self.constant(tensor(name, FLOAT, shape).bytes(9, bytemuck::cast_slice(values)))
    }

    pub fn integers(self, name: &str, shape: &[i64], values: &[i64]) -> Self {
        self.constant(tensor(name, INT64, shape).ints(7, values))
    }

    pub fn node(self, node: impl Into<Node>) -> Self {
        Self(self.0.bytes(1, node.into().0.0))
    }

    pub fn model_of_opset(self, opset: i64) -> Message {
        let imported = Message::default().int(2, opset);
        Message::default().int(1, 8).bytes(7, self.0.0).bytes(8, imported.0)
    }

    pub fn model(self) -> Vec<u8> {
        self.model_with(&[])
    }

    pub fn model_with(self, metadata: &[(&str, &str)]) -> Vec<u8> {
        let add = |model: Message, &(key, value): &(&str, &str)| model.bytes(14, entry(key, value));
        metadata.iter().fold(self.model_of_opset(17), add).0
    }
}

/// A detector whose classes are red, green and blue. Each has the box around the pixels in which
/// its channel is brightest, that channel as its mask, and its peak as its score.
pub fn colour_detector(input: &[i64]) -> Graph {
    let mut graph = (Graph::new().input("x", FLOAT, input).integers("one", &[], &[1]))
        .integers("classes", &[3], &[0, 1, 2])
        .node(node("across = ReduceMax x").ints("axes", &[2]).int("keepdims", 0))
        .node(node("down = ReduceMax x").ints("axes", &[3]).int("keepdims", 0));
    for side in ["across", "down"] {
        let last = node(&format!("{side}_last = ArgMax {side}")).int("select_last_index", 1);
        graph = (graph.node(node(&format!("{side}_start = ArgMax {side}")).int("axis", 2)))
            .node(last.int("axis", 2))
            .node(&*format!("{side}_end = Add {side}_last one"));
    }
    (graph.node(node("edges = Concat across_start down_start across_end down_end").int("axis", 2)))
        .node(node("boxes = Cast edges").int("to", FLOAT))
        .node(node("scores = ReduceMax down").ints("axes", &[2]).int("keepdims", 0))
        .node("shape = Shape scores")
        .node("labels = Expand classes shape")
        .node("masks = Identity x")
        .output("boxes", FLOAT)
        .output("scores", FLOAT)
        .output("labels", INT64)
        .output("masks", FLOAT)
}
