// Where each operator keeps its arrays: the shader's side of `src/ops/sampler/layout.rs`.

// The patches of one sample.
const PARTS = {{ parts }}u;

// Pairs are (rows, columns).
struct Sampling {
    map_size: vec2<u32>,
    // Those of a convolution, and the cell under the first tap of its first output.
    stride: vec2<u32>,
    dilation: vec2<u32>,
    origin: vec2<i32>,
    kernel_width: u32,
    output_width: u32,
    // Where the map starts among those of all levels.
    first_cell: u32,
    has_weights: u32,
    padding: u32,
    is_nearest: u32,
    align_corners: u32,
}

struct Sample {
    image: u32,
    group: u32,
    query: u32,
    tap: u32,
}

// Axis 0 runs down the map.
fn position_at(w: Window, own: Sample, axis: u32) -> u32 {
{% if kind == "conv" %}
    return at4(w, own.image, own.group, 2u * own.tap + axis, own.query);
{% else %}
    return at4(w, own.image, own.query, own.group, 2u * own.tap + 1u - axis);
{% endif %}
}

fn weight_at(w: Window, own: Sample) -> u32 {
{% if kind == "conv" %}
    return at4(w, own.image, own.group, own.tap, own.query);
{% else %}
    return at4(w, own.image, own.query, own.group, own.tap);
{% endif %}
}

// Where the cells of a patch lie in the map of `own`, for channel 0.
fn cells_at(w: Window, own: Sample, cells: vec4<u32>) -> vec4<u32> {
{% if kind == "attention" %}
    return at4(w, own.image, p.sampling.first_cell, own.group, 0u) + cells * w.strides.y;
{% else %}
    return at4(w, own.image, own.group, 0u, 0u) + cells;
{% endif %}
}

// Where the result of `own` lies, for channel 0. Only a convolution keeps its taps apart.
fn value_at(w: Window, own: Sample) -> u32 {
{% if kind == "conv" %}
    return at5(w, own.image, own.group, 0u, own.tap, own.query);
{% elif kind == "grid" %}
    return at5(w, own.image, own.group, 0u, 0u, own.query);
{% elif kind == "attention" %}
    return at5(w, own.image, own.query, own.group, 0u, 0u);
{% endif %}
}

// From one channel to the next, in the map or in the results.
fn channel_step(w: Window) -> u32 {
    return {{ "1u" if kind == "attention" else "w.strides.z" }};
}

fn patch_cells(anchor: u32) -> vec4<u32> {
    let width = p.sampling.map_size.y;
    return anchor + vec4(0u, 1u, width, width + 1u);
}

// The sample of an invocation that has no channels of its own. Its image may be past the end.
fn sample_of(invocation: u32, groups: Span, queries: Span, taps: Span) -> Sample {
    var index = invocation;
{% if kind == "conv" %}
    let query = take_from(&index, queries);
    let tap = take_from(&index, taps);
    let group = take_from(&index, groups);
{% else %}
    let tap = take_from(&index, taps);
    let group = take_from(&index, groups);
    let query = take_from(&index, queries);
{% endif %}
    return Sample(p.images.start + index, group, query, tap);
}
