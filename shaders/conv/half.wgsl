{% if half %}
// Drivers differ in what a value too large for f16 becomes. Here it is always a NaN.
fn to_half(values: vec4<f32>) -> vec4<f16> {
    let nan = bitcast<vec4<f32>>(bitcast<vec4<u32>>(values) | vec4(0x7fc00000u));
    return vec4<f16>(select(values, nan, abs(values) > vec4(65504.0)));
}
{% endif %}

