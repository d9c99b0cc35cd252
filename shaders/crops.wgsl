{% include "shared/window_member.wgsl" %}

struct Params {
    channels: Span,
    crops: Span,
    bin_rows: Span,
    bin_columns: Span,
    // Cells counted from the first of a bin that lies in the image.
    tap_rows: Span,
    tap_columns: Span,
    rows: Span,
    columns: Span,
    image: Window,
    boxes: Window,
    output: Window,
    size: vec2<u32>,
    team_bits: vec2<u32>,
    first: u32,
}

// Vectors are (row, column). A box's side is `quotient * p.size + remainder` cells.
struct Crop {
    corner: vec2<i32>,
    quotient: vec2<u32>,
    remainder: vec2<u32>,
    padding: vec2<u32>,
}

@group(0) @binding(0) var<storage, read> image: array<f32>;
@group(0) @binding(1) var<storage, read> boxes: array<Crop>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

const CHANNELS = 4u;

// A sum for each channel.
alias Sums = vec4<f32>;

{{ team_addition("Sums") }}

// The image's cell this far from the box's corner, or 0 if that is before the image.
fn cell_at(crop: Crop, offset: vec2<u32>) -> vec2<u32> {
    let cell = bitcast<vec2<i32>>(bitcast<vec2<u32>>(crop.corner) + offset);
    return vec2<u32>(max(cell, vec2(0)));
}

// One team computes one bin of up to CHANNELS channels, over this launch's part of it.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x);
    var index = member.window;
    let column = take_from(&index, p.bin_columns);
    let row = take_from(&index, p.bin_rows);
    let group = p.channels.start + CHANNELS * take(&index, div_ceil(len(p.channels), CHANNELS));
    // An invocation past the end must still meet the barriers.
    let is_wanted = index < len(p.crops);
    let number = p.crops.start + select(0u, index, is_wanted);
    let crop = boxes[at1(p.boxes, number)];
    let bin = vec2(row, column);
    let start = bin * crop.quotient + bin * crop.remainder / p.size;
    let end = (bin + 1u) * crop.quotient + ((bin + 1u) * crop.remainder + p.size - 1u) / p.size;
    let sides = vec2<f32>(end - start);

    let origin = cell_at(crop, start);
    let part_end = min(cell_at(crop, end), vec2(p.rows.end, p.columns.end));
    let high = min(origin + vec2(p.tap_rows.end, p.tap_columns.end), part_end);
    let low = member.offset + max(
        origin + vec2(p.tap_rows.start, p.tap_columns.start),
        vec2(p.rows.start, p.columns.start),
    );
    let channels = min(CHANNELS, p.channels.end - group);
    var sums = Sums();
    for (var y = low.x; (y < high.x) & is_wanted; y += member.step.x) {
        var row_sums = Sums();
        for (var x = low.y; x < high.y; x += member.step.y) {
            // Channels past the end read the last one again, and are not stored.
            row_sums += Sums(
{% for c in range(4) %}
                image[at3(p.image, group + min({{ c }}u, channels - 1u), y, x)],
{% endfor %}
            );
        }
        sums += row_sums;
    }
    sums = team_sum(member.team, sums);
    if !is_wanted | (member.team.lane != 0u) {
        return;
    }
    for (var channel = 0u; channel < channels; channel++) {
        var mean = rounded_quotient(sums[channel], sides.x * sides.y, p.output.zero);
        let at = at4(p.output, number, group + channel, row, column);
        if p.first == 0u {
            mean += output[at];
        }
        output[at] = mean;
    }
}
