"""The graphs of the fixtures for old opsets, quantised models, sequences and transformers."""

OLD_FORMS = """
old (float[1, 2, 3, 5] x) => (float[] cut, float[] clipped, float[] padded, float[] best,
    int64[] places, float[] near, float[] smooth, float[] kept, float[] local, float[] scattered)
<float[4] scales = {1, 1, 2, 1.5}> {
    cut = Slice<starts = [1, -4], ends = [100, -1], axes = [2, 3]>(x)
    clipped = Clip<min = -0.25, max = 0.5>(x)
    padded = Pad<pads = [0, 0, 1, 2, 0, 0, 0, 1], value = 3.0>(x)
    best, places = TopK<k = 2>(x)
    near = Upsample(x, scales)
    smooth = Upsample<mode = "linear">(x, scales)
    kept = Dropout<ratio = 0.3>(x)
    local = LRN<size = 3, alpha = 0.5>(x)
    scattered = Scatter<axis = 3>(clipped, places, best)
}"""
QUANTIZED = """
quantized (float[1, 4, 5, 6] x) => (uint8[] bytes, float[] step, uint8[] middle, int32[] sums,
    int32[] products, uint8[] features, uint8[] mixed, float[] restored)
<float scale = {0.02}, uint8 zero = {121}, float[3] scales = {0.5, 0.2, 0.1},
 int8[3] zeros = {0, 3, -2}> {
    bytes, step, middle = DynamicQuantizeLinear(x)
    sums = ConvInteger<pads = [1, 0, 1, 2], strides = [2, 1]>(bytes, kernel, middle, zero)
    products = MatMulInteger(bytes, matrix, middle, zero)
    q = QuantizeLinear(x, scale, zero)
    features = QLinearConv<pads = [1, 1, 1, 1]>
        (q, scale, zero, kernel, scale, zero, scale, zero, bias)
    mixed = QLinearMatMul(q, scale, zero, matrix, scale, zero, scale, zero)
    back = DequantizeLinear(q, scale, zero)
    weight = DequantizeLinear<axis = 0>(signed, scales, zeros)
    restored = Conv(back, weight)
}"""
RECURRENT = """
recurrent (float[steps, 2, 3] x, int32[2] lengths) => (float[] all, float[] last, float[] cell,
    float[] gated, float[] gated_last, float[] reset_first, float[] plain, float[] none)
<int32[2] some = {0, 2}> {
    all, last, cell = LSTM<hidden_size = 5, direction = "bidirectional">(x, w4, r4, b4, lengths)
    gated, gated_last = GRU<hidden_size = 5, linear_before_reset = 1>(x, w3, r3, b3)
    reset_first = GRU<hidden_size = 5, direction = "reverse">(x, w3, r3, b3, lengths)
    unused, none = RNN<hidden_size = 5>(x, w1, r1, , some, gated_last)
    plain = RNN<hidden_size = 5, clip = 0.8>(x, w1, r1)
}"""
TRANSFORMER = """
transformer (float[1, 2, 3, 4] x, float[1, 3, 5, 2] grid, int64[5] labels) => (float[] sampled,
    float[] cubic, float[] attended, float[] normal, float[] pairs, float[] trace, float[] running,
    int64[] counts, float[] hot, float[] soft, float[] gated)
<int64 last = {-1}, int64 depth = {4}, float[2] off_on = {-1, 2}, int64[1] rows = {2}> {
    sampled = GridSample(x, grid)
    cubic = GridSample<mode = "cubic", padding_mode = "reflection", align_corners = 1>(x, grid)
    attended = Attention<is_causal = 1>(x, x, x)
    normal = RMSNormalization(x, gain)
    pairs = Einsum<equation = "bhqd,bhkd->bqk">(x, normal)
    trace = Einsum<equation = "...ii->...">(pairs)
    running = CumSum<reverse = 1>(x, last)
    counts = CumSum<exclusive = 1>(labels, last)
    hot = OneHot(labels, depth, off_on)
    soft = ReduceLogSumExp(x, rows)
    gated = own.Gated<leak = 0.3>(x, normal)
}
<domain: "own", opset_import: ["" : 23]>
Gated <leak> (a, b) => (y) {
    gate = LeakyRelu<alpha: float = @leak>(a)
    y = Mul(gate, b)
}"""
