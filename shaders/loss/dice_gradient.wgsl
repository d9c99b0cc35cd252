{% include "shared/strips.wgsl" %}
{% include "loss/dice_target.wgsl" %}

struct Params {
    images: Span,
    classes: Span,
    cells: Span,
    probabilities: Window,
    targets: Window,
    gradient: Window,
    output: Window,
    are_labels: u32,
    has_ignored: u32,
    ignored: u32,
    of_targets: u32,
    least_strips: u32,
}

@group(0) @binding(0) var<storage, read> probabilities: array<f32>;
@group(0) @binding(1) var<storage, read> targets: array<u32>;
// The gradients of each plane's two sums.
@group(0) @binding(2) var<storage, read> gradient: array<vec2<f32>>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

// One invocation computes the gradient of the probabilities, or of the targets, in up to
// PER_INVOCATION evenly spaced cells of one plane.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let spacing = spacing_of(p.cells);
    var index = id.x;
    let start = p.cells.start + take(&index, spacing);
    let channel = take_from(&index, p.classes);
    if index >= len(p.images) {
        return;
    }
    let image = p.images.start + index;
    let slopes = gradient[at2(p.gradient, image, channel)];

    for (var cell = start; cell < p.cells.end; cell += spacing) {
        let bits = target_bits(image, channel, cell);
        var other = target_of(bits, channel);
        if p.of_targets != 0u {
            other = probabilities[at3(p.probabilities, image, channel, cell)];
        }
        let slope = slopes.x * (1.0 - 2.0 * other) + slopes.y;
        output[at3(p.output, image, channel, cell)] = select(0.0, slope, is_counted(bits));
    }
}
