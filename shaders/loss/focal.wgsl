{% include "loss/logistic.wgsl" %}

struct Params {
    elements: Span,
    input: Window,
    targets: Window,
    scales: Window,
    output: Window,
    gamma: f32,
    // The weights of a target of 0, and of 1.
    alphas: vec2<f32>,
    // 1 if each term has its own scale, and 0 if one serves all.
    per_term: u32,
    has_scales: u32,
    // The scale, if there is no tensor of them.
    scale: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> targets: array<f32>;
@group(0) @binding(2) var<storage, read> scales: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<u32>;

const WORKGROUP_SIZE = 64u;

// miss^gamma, where 0^0 is 1.
fn modulation(miss: Floats) -> Floats {
    let power = exponential(p.gamma * logarithm(miss));
    return select(power, Floats(f32(p.gamma == 0.0)), miss <= ZEROS);
}

{% if function == "softmax_loss" or function == "softmax_slope" %}
// The input is a cross-entropy, -log(p).
fn term(entropy: Floats, goal: Floats, scale: Floats) -> Floats {
    let hit = decay(entropy);
    // 1 - exp(-x) has few digits near 0.
    let series = entropy * (1.0 - entropy * (0.5 - entropy * (1.0 / 6.0 - entropy * (1.0 / 24.0))));
    let miss = select(1.0 - hit, series, entropy < Floats(0.05));
{% if function == "softmax_loss" %}
    return keep_nan(modulation(miss) * entropy, entropy);
{% else %}
    let ratio = select(gated(entropy, hit) / miss, ONES, miss < Floats(1e-30));
    return keep_nan(modulation(miss) * (1.0 + p.gamma * ratio), entropy);
{% endif %}
}
{% else %}
fn term(logit: Floats, given: Floats, scale: Floats) -> Floats {
    let goal = saturate(given);
    let yes = sigmoid(logit);
    let no = sigmoid(-logit);
    let miss = goal * no + (1.0 - goal) * yes;
    let alpha = goal * p.alphas.y + (1.0 - goal) * p.alphas.x;
    let entropy = logistic(logit, goal);
    let is_certain = miss < Floats(1e-30);
{% if function == "loss" %}
    check_targets(given, scale);
    let value = gated(entropy, alpha);
{% elif function == "logit_slope" %}
    // The ratio is at most 1, and 0 before the entropy grows large.
    let ratio = select(yes * no / miss, ONES, is_certain);
    let of_modulation = p.gamma * (1.0 - 2.0 * goal) * gated(entropy, ratio);
    let value = alpha * ((1.0 - goal) * yes - goal * no + of_modulation);
{% elif function == "target_slope" %}
    let ratio = select(entropy / miss, ONES, is_certain);
    let value = (p.alphas.y - p.alphas.x) * entropy + alpha * (p.gamma * (no - yes) * ratio - logit);
{% endif %}
    return keep_nan(keep_nan(gated(value, modulation(miss)), logit), given);
}
{% endif %}

// One workgroup computes 4 * WORKGROUP_SIZE consecutive terms, each times a scale that shuts it out if 0.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let first = p.elements.start + group.x * 4u * WORKGROUP_SIZE + local;
    if first >= p.elements.end {
        return;
    }
    // Positions past the end repeat the first.
    let ahead = first + vec4(0u, 1u, 2u, 3u) * WORKGROUP_SIZE;
    let at = select(vec4(first), ahead, ahead < vec4(p.elements.end));
{% macro load(name, at) -%}
    vec4({% for axis in "xyzw" %}{{ name }}[at1(p.{{ name }}, {{ at }}.{{ axis }})], {% endfor %})
{%- endmacro %}
    var scale = floats(Words(p.scale));
    if p.has_scales != 0u {
        let own = at * p.per_term;
        scale = {{ load("scales", "own") }};
    }
{% if function == "softmax_loss" or function == "softmax_slope" %}
    let goal = ONES;
{% else %}
    let goal = {{ load("targets", "at") }};
{% endif %}
    let results = words(gated(term({{ load("input", "at") }}, goal, scale), scale));
{% for axis in "xyzw" %}
    output[at1(p.output, at.{{ axis }})] = results.{{ axis }};
{% endfor %}
}
