{% include "roi/tile.wgsl" %}
{% include "roi/rotated/lattice.wgsl" %}

@group(0) @binding(4) var<storage, read> lattices: array<Lattice>;

// The weight of `cell` in the samples `down` and `across`, which are those of one bin near it.
fn weight_in(lattice: Lattice, down: Span, across: Span, cell: vec2<u32>) -> f32 {
    var weight = 0.0;
    var row_start = place_of(lattice, down.start, across.start);
    for (var row = down.start; row < down.end; row++) {
        var row_weight = 0.0;
        var place = row_start;
        for (var column = across.start; column < across.end; column++) {
            let sample = footprint(place, p.map_size.yx);
            let high = select(vec2(0.0), sample.high_weight, sample.low + 1u == cell);
            let weights = select(high, sample.low_weight, sample.low == cell);
            row_weight += weights.x * weights.y;
            place = moved(place, lattice.across.step);
        }
        weight += row_weight;
        row_start = moved(row_start, lattice.down.step);
    }
    return weight * lattice.sample_weight;
}

fn bin_of(side: Side, sample: u32) -> u32 {
    return side.first_bin + (sample + side.skipped) / side.per_bin;
}

// Those of `samples` that are in one bin.
fn part_in(side: Side, samples: Span, bin: u32) -> Span {
    return Span(max(samples.start, samples_before(side, bin)), min(samples.end, samples_before(side, bin + 1u)));
}

// One workgroup adds to one tile of CHANNELS channels, and one invocation to one cell of them. It
// turns its cell into the frame of each ROI, and so finds the few samples that can touch it.
@compute @workgroup_size(TILE * TILE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let corner = corner_of(group);
    let cell = vec2(corner.left + lane % TILE, corner.top + lane / TILE);
    if cell.x >= p.columns.end || cell.y >= p.rows.end {
        return;
    }

    // Channels past the end read the last one again, and are not stored.
{% for c in range(channels) %}
    let plane{{ c }} = min(corner.channel + {{ c }}u, p.channels.end - 1u) * p.grad_output.strides.y;
    var sum{{ c }} = 0.0;
{% endfor %}
    var touched = p.first != 0u;
    var place = list_start();
    loop {
        let roi = next_roi(&place, corner);
        if roi == NO_ROI {
            break;
        }
        let lattice = lattices[at1(p.lattices, roi)];
        let offset = vec2<f32>(cell) - rough_place(lattice.origin);
        let down = samples_near(lattice.down, p.bin_rows, offset, vec2(1.0 + p.slack));
        let across = samples_near(lattice.across, p.bin_columns, offset, vec2(1.0 + p.slack));
        if (down.start < down.end) & (across.start < across.end) {
            touched = true;
            let first_column = bin_of(lattice.across, across.start);
            for (var i = bin_of(lattice.down, down.start); samples_before(lattice.down, i) < down.end; i++) {
                let rows = part_in(lattice.down, down, i);
                for (var j = first_column; samples_before(lattice.across, j) < across.end; j++) {
                    let weight = weight_in(lattice, rows, part_in(lattice.across, across, j), cell);
                    // A NaN must not reach a cell with no weight.
                    if weight > 0.0 {
                        let bin = at4(p.grad_output, roi, 0u, i, j);
{% for c in range(channels) %}
                        sum{{ c }} += weight * grad_output[bin + plane{{ c }}];
{% endfor %}
                    }
                }
            }
        }
    }

    if !touched {
        return;
    }
    if p.first == 0u {
{% for c in range(channels) %}
        sum{{ c }} += grad_input[gradient_at(corner, min(corner.channel + {{ c }}u, p.channels.end - 1u), cell.y, cell.x)];
{% endfor %}
    }
{% for c in range(channels) %}
    if corner.channel + {{ c }}u < p.channels.end {
        grad_input[gradient_at(corner, corner.channel + {{ c }}u, cell.y, cell.x)] = sum{{ c }};
    }
{% endfor %}
}
