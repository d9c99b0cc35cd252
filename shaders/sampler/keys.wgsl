{% include "sampler/patch.wgsl" %}
{% include "sampler/block.wgsl" %}

struct Params {
    sampling: Sampling,
    images: Span,
    groups: Span,
    queries: Span,
    taps: Span,
    block: Block,
    positions: Window,
    weights: Window,
    keys: Window,
    shares: Window,
}

@group(0) @binding(0) var<storage, read> positions: array<f32>;
@group(0) @binding(1) var<storage, read> weights: array<f32>;
@group(0) @binding(2) var<storage, read_write> keys: array<u32>;
@group(0) @binding(3) var<storage, read_write> shares: array<vec4<f32>>;

// One invocation gives the patches of one sample their keys, and their cells' shares of its gradient.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let own = sample_of(id.x, p.groups, p.queries, p.taps);
    if own.image >= p.images.end {
        return;
    }
    let weight = weight_of(own);
{% for part in range(parts) %}
    {
        let square = patch_of(own, {{ part }}u);
        let bare = outer(square.down.weights, square.across.weights);
        let counts = bare != vec4(0.0);
        let slot = own.tap * PARTS + {{ part }}u;
        let key = first_key(own.image, own.group) + select(p.block.cells, anchor_of(square), any(counts));
        keys[at4(p.keys, own.image, own.group, own.query, slot)] = key;
        shares[at4(p.shares, own.image, own.group, own.query, slot)] = select(vec4(0.0), bare * weight, counts);
    }
{% endfor %}
}
