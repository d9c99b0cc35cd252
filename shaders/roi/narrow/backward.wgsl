{% include "roi/bin.wgsl" %}

struct Params {
    images: Span,
    // Of WORDS channels each.
    units: Span,
    rows: Span,
    columns: Span,
    roi_rows: Span,
    // Of WORDS outputs each, counted through a unit's channels.
    elements: Span,
    rois: Window,
    grad_output: Window,
    argmax: Window,
    grad_input: Window,
    earlier: Window,
    // Height, then width.
    map_size: vec2<u32>,
    output_size: vec2<u32>,
    // The ROIs that one sum can hold. A launch with later ones starts a fresh sum.
    rois_in_sum: u32,
    first: u32,
}

{% set element = "u64" if words == 2 else "u32" %}
@group(0) @binding(0) var<storage, read> rois: array<f32>;
@group(0) @binding(1) var<storage, read> grad_output: array<{{ element }}>;
@group(0) @binding(2) var<storage, read> argmax: array<{{ element }}>;
@group(0) @binding(3) var<storage, read_write> grad_input: array<f32>;
@group(0) @binding(4) var<storage, read_write> earlier: array<f32>;

const WORDS = {{ words }}u;

// Visits the launch's cells of one unit, at `at` in `grad_input` and at `aside` in `earlier`.
{% macro each_cell(statement) %}
    for (var line = 0u; line < WORDS * height; line++) {
        let start = plane + line / height * strides.y + line % height * strides.z;
        for (var x = 0u; x < width; x++) {
            let at = start + x;
            let aside = own_earlier + line * width + x;
            {{ statement }}
        }
    }
{% endmacro %}

// One invocation owns this launch's part of WORDS planes of one image. It hands the gradient of each
// of their outputs in turn to its maximum's cell, so the time follows the outputs.
@compute @workgroup_size(8)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let unit = p.units.start + 8u * group.y + lane;
    let image = p.images.start + group.x;
    if unit >= p.units.end {
        return;
    }
    // A software driver loads a parameter again wherever it is named.
    let top = p.rows.start;
    let left = p.columns.start;
    let height = len(p.rows);
    let width = len(p.columns);
    let strides = p.grad_input.strides;
    let plane = at4(p.grad_input, image, WORDS * unit, top, left);
    let own_earlier = at1(p.earlier, (group.x * len(p.units) + unit - p.units.start) * WORDS * height * width);
    let elements = p.elements;
    let outputs = p.output_size.x * p.output_size.y;
    let shift = column_bits(p.map_size.y);

    let starts_afresh = (p.first == 0u) & (p.roi_rows.end > p.rois_in_sum);
    if starts_afresh {
        {{ each_cell("earlier[aside] = grad_input[at];") }}
    }
    if starts_afresh | (p.first != 0u) {
        {{ each_cell("grad_input[at] = 0.0;") }}
    }
    for (var roi = p.roi_rows.start; roi < p.roi_rows.end; roi++) {
        // Meaningless for an invalid ROI, but then it has no maxima.
        if u32(rois[at2(p.rois, roi, 0u)]) != image {
            continue;
        }
        let gradients_at = at3(p.grad_output, roi, unit, 0u);
        let cells_at = at3(p.argmax, roi, unit, 0u);
        // The bins of a row that share a maximum are neighbours. Their run is summed apart.
        var run_at = NO_CELL;
        var run = 0.0;
        var before_run = 0.0;
        for (var element = elements.start; element < elements.end; element++) {
            let gradients = grad_output[gradients_at + element];
            let cells = argmax[cells_at + element];
{% for word in range(words) %}
            {
                let cell = u32(cells{% if word %} >> 32u{% endif %});
                // Both wrap for a cell before the corner.
                let column = (cell & ((1u << shift) - 1u)) - left;
                let row = (cell >> shift) - top;
                if (row < height) & (column < width) {
                    let channel = u32(WORDS * element + {{ word }}u >= outputs);
                    let at = plane + channel * strides.y + row * strides.z + column;
                    before_run = select(grad_input[at], before_run, at == run_at);
                    run = select(0.0, run, at == run_at) + bitcast<f32>(u32(gradients{% if word %} >> 32u{% endif %}));
                    run_at = at;
                    grad_input[at] = before_run + run;
                } else {
                    // So a run ends in the same place, however the map is cut.
                    run_at = NO_CELL;
                }
            }
{% endfor %}
        }
    }
    if starts_afresh {
        {{ each_cell("grad_input[at] += earlier[aside];") }}
    }
}
