{% include "sampler/patch.wgsl" %}

struct Params {
    sampling: Sampling,
    images: Span,
    groups: Span,
    queries: Span,
    taps: Span,
    channels: Span,
    cells: Span,
    positions: Window,
    weights: Window,
    map: Window,
    values: Window,
    grad_positions: Window,
    grad_weights: Window,
    first: u32,
}

@group(0) @binding(0) var<storage, read> positions: array<f32>;
@group(0) @binding(1) var<storage, read> weights: array<f32>;
@group(0) @binding(2) var<storage, read> map: array<f32>;
// The gradient of the results.
@group(0) @binding(3) var<storage, read> values: array<f32>;
@group(0) @binding(4) var<storage, read_write> grad_positions: array<f32>;
@group(0) @binding(5) var<storage, read_write> grad_weights: array<f32>;

// A factor of 0 shuts out even a NaN.
fn weighted(factors: vec4<f32>, terms: vec4<f32>) -> f32 {
    return dot(factors, select(vec4(0.0), terms, factors != vec4(0.0)));
}

// One invocation computes the gradients of one sample's position and weight, over this launch's
// channels and cells.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let own = sample_of(id.x, p.groups, p.queries, p.taps);
    if own.image >= p.images.end {
        return;
    }
    let map_step = channel_step(p.map);
    let value_step = channel_step(p.values);
    let upstream = value_at(p.values, own);
    let channels = p.channels;
    // By the row, by the column and by the weight.
    var sums = vec3(0.0);
    var part = 0u;
    if (len(p.cells) > 0u) & (len(channels) > 0u) { loop {
        let square = patch_of(own, part);
        let cells = patch_cells(anchor_of(square));
        let held = clamp(cells, vec4(p.cells.start), vec4(p.cells.end - 1u));
        let at = cells_at(p.map, own, held);
        var products = vec4(0.0);
        var channel = channels.start;
        loop {
            let offset = channel * map_step;
            let read = vec4({% for corner in "xyzw" %}map[at.{{ corner }} + offset], {% endfor %});
            products += values[upstream + channel * value_step] * read;
            continuing {
                channel++;
                break if channel >= channels.end;
            }
        }
        products = select(vec4(0.0), products, held == cells);
        sums += vec3(
            weighted(outer(square.down.slopes, square.across.weights), products),
            weighted(outer(square.down.weights, square.across.slopes), products),
            weighted(outer(square.down.weights, square.across.weights), products),
        );
        continuing {
            part++;
            break if part >= PARTS;
        }
    } }

    let weight = weight_of(own);
    let is_still = (bitcast<vec2<u32>>(sums.xy) & vec2(0x7fffffffu ^ p.map.zero)) == vec2(0u);
    var slopes = select(weight * sums.xy, vec2(0.0), is_still);
    let down = position_at(p.grad_positions, own, 0u);
    let across = position_at(p.grad_positions, own, 1u);
    if p.first == 0u {
        slopes += vec2(grad_positions[down], grad_positions[across]);
    }
    grad_positions[down] = slopes.x;
    grad_positions[across] = slopes.y;
    if p.sampling.has_weights != 0u {
        let at = weight_at(p.grad_weights, own);
        if p.first == 0u {
            sums.z += grad_weights[at];
        }
        grad_weights[at] = sums.z;
    }
}
