{% include "shared/each.wgsl" %}
{% include "top_k/key.wgsl" %}

struct Params {
    elements: Span,
    input: Window,
    keys: Window,
    is_float: u32,
    flip: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> keys: array<u32>;

fn visit(i: u32) {
    keys[at1(p.keys, i)] = key_of(input[at1(p.input, i)]);
}
