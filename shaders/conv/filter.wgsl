// What the packing kernels share: a view of the user's weights as a correlation's filter.

struct Params {
    groups: Span,
    blocks: Span,
    steps: Span,
    lines: Span,
    slots: Span,
    weight: Window,
    packed: Window,
    // The weight's own taps, and which of them the filter's first is and how far on each next one.
    weight_taps: vec2<u32>,
    first_tap: vec2<u32>,
    tap_step: vec2<u32>,
    // How many filters each output channel has, one tap apart.
    phases: vec2<u32>,
    runs: vec2<u32>,
    input_channels: u32,
    output_channels: u32,
    transposed: u32,
    block: u32,
    chunk: u32,
    run_taps: u32,
}

@group(0) @binding(0) var<storage, read> weight: array<f32>;
@group(0) @binding(1) var<storage, read_write> packed: array<f32>;

// The filter's value, or 0 where packing pads it.
fn filter_value(group: u32, k: u32, c: u32, phase: vec2<u32>, tap: vec2<u32>) -> f32 {
    let at = p.first_tap + tap * p.tap_step + phase;
    if k >= p.output_channels || c >= p.input_channels || any(at >= p.weight_taps) {
        return 0.0;
    }
    let pair = select(vec2(k, c), vec2(c, k), p.transposed != 0u);
    return weight[at5(p.weight, group, pair.x, pair.y, at.y, at.x)];
}

