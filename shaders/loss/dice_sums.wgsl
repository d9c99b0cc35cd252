{% include "shared/checked.wgsl" %}
{% include "axis/member.wgsl" %}
{% include "loss/dice_target.wgsl" %}

struct Params {
    images: Span,
    classes: Span,
    runs: Span,
    teams: TeamShape,
    probabilities: Window,
    targets: Window,
    sums: Window,
    class_count: u32,
    are_labels: u32,
    has_ignored: u32,
    ignored: u32,
}

@group(0) @binding(0) var<storage, read> probabilities: array<f32>;
@group(0) @binding(1) var<storage, read> targets: array<u32>;
@group(0) @binding(2) var<storage, read_write> sums: array<vec2<f32>>;

{{ team_addition("vec2<f32>") }}

// One team sums, over one run of one plane, the area that only one of the two masks covers and the
// area of both. It reports a target that is out of range, and its image.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.images, p.runs, p.classes);
    let image = member.outer;
    let channel = member.inner;
    var sum = vec2(0.0);
    for (var cell = member.first; cell < member.end; cell += team_lanes()) {
        let bits = target_bits(image, channel, cell);
        if is_counted(bits) {
            let goal = target_of(bits, channel);
            let chance = probabilities[at3(p.probabilities, image, channel, cell)];
            sum += vec2(chance * (1.0 - goal) + goal * (1.0 - chance), chance + goal);
            let is_invalid = (abs(goal - 0.5) > 0.50001) & !is_nan(bitcast<f32>(bits));
            if select(is_invalid, bits >= p.class_count, p.are_labels != 0u) {
                report_operands(bits, image);
            }
        }
    }
    sum = team_sum(member.team, sum);
    if member.leads {
        sums[at3(p.sums, image, channel, member.run)] = sum;
    }
}
