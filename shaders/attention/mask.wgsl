// Masks. The kernel's `Params` has a `Masking`, as `masking`.

{% include "shared/four.wgsl" %}
{% include "product/stack.wgsl" %}

@group(0) @binding(0) var<storage, read> mask: array<u32>;

struct Masking {
    @align(16) causal: u32,
    is_boolean: u32,
    // A boolean mask replaces a score by the bits `fill` where its truth is `fills_where`.
    fills_where: u32,
    fill: u32,
}

// Minus infinity. Scores are passed as bits, so that a compiler cannot assume them finite.
const HIDDEN = Words(0xff800000u);

// `scores` under the mask's `entries`.
fn masked(scores: Floats, entries: Words) -> Words {
    let is_filled = min(entries, Words(1u)) == Words(p.masking.fills_where);
    let chosen = select(words(scores), Words(p.masking.fill), is_filled);
    return select(words(scores + floats(entries)), chosen, p.masking.is_boolean != 0u);
}

// Where the keys end that each of `rows` may see, of those before `end`.
fn visible_end(rows: vec4<u32>, end: u32) -> vec4<u32> {
    return select(vec4(end), min(rows + 1u, vec4(end)), p.masking.causal != 0u);
}
