// The most quads of one row that an invocation holds: see `quads.rs`.
{% set held = 1 if coalesced else held_by_cpu %}

// Four labels, or two words, as they lie in memory. A software driver pays for each scalar that it
// loads or stores, whatever its width, so there the same bytes are seen as half as many scalars.
{% if wide %}
alias Quad = vec2<u64>;
alias Pair = u64;

fn halves(pair: Pair) -> vec2<u32> {
    return vec2(u32(pair), u32(pair >> 32u));
}

fn opened(quad: Quad) -> vec4<f32> {
    let low = vec2<u32>(quad);
    let high = vec2<u32>(quad >> vec2(32u));
    return bitcast<vec4<f32>>(vec4(low.x, high.x, low.y, high.y));
}

fn stored(values: vec4<f32>) -> Quad {
    let bits = bitcast<vec4<u32>>(values);
    return Quad(bits.xz) | (Quad(bits.yw) << vec2(32u));
}
{% else %}
alias Quad = vec4<f32>;
alias Pair = vec2<u32>;

fn halves(pair: Pair) -> vec2<u32> {
    return pair;
}

fn opened(quad: Quad) -> vec4<f32> {
    return quad;
}

fn stored(values: vec4<f32>) -> Quad {
    return values;
}
{% endif %}

