// Four labels as they lie in memory. A software driver pays for each scalar that it loads or
// stores, whatever its width, so there the same bytes are seen as two scalars.
{% if wide %}
alias Quad = vec2<u64>;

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

fn opened(quad: Quad) -> vec4<f32> {
    return quad;
}

fn stored(values: vec4<f32>) -> Quad {
    return values;
}
{% endif %}

