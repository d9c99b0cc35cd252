{% include "shared/wide.wgsl" %}
{% include "roi/double.wgsl" %}
{% include "roi/rows.wgsl" %}
{% include "roi/bin.wgsl" %}

struct Params {
    rows: Span,
    slots: Span,
    rois: Window,
    bins: Window,
    // Height, then width.
    map_size: vec2<u32>,
    output_size: vec2<u32>,
    // The bits of two f64s.
    spatial_scale: Wide,
{% if method == "align" %}
    // Zero for an adaptive count.
    sampling_ratio: u32,
    aligned: u32,
{% else %}
    pad_ratio: Wide,
    // Then a box ends before its second corner, and bins before the map's last cell.
    by_position: u32,
{% endif %}
    batch: u32,
}

// Read as bits, which no compiler may flush or assume to be finite.
@group(0) @binding(0) var<storage, read> rois: array<u32>;
@group(0) @binding(1) var<storage, read_write> bins: array<Bin>;

const WORKGROUP_SIZE = 64u;

{% if method == "align" %}
// Bin `index` of `parts` between two coordinates, with torchvision's operations in their order.
fn bin_between(low: Double, high: Double, index: u32, parts: u32, size: u32) -> Bin {
    let scale = from_f64_bits(p.spatial_scale);
    let shift = select(ZERO, HALF, p.aligned != 0u);
    let start = minus(times(low, scale), shift);
    let side = minus(minus(times(high, scale), shift), start);
    let width = over(select(larger(side, ONE), side, p.aligned != 0u), from_u32(parts));
    let samples = select(round_up(width), from_u32(p.sampling_ratio), p.sampling_ratio != 0u);
    if less(samples, ONE) || size == 0u {
        return Bin();
    }
    let origin = plus(start, times(from_u32(index), width));
    let spacing = over(width, samples);
    let last = minus(samples, ONE);

    // From either end, finds the outermost sample within [-1, size]. It is the end itself, or the
    // one closest to the limit, or that one's inner neighbour.
    var first_within = ZERO;
    var last_within = ZERO;
    var lowest = ZERO;
    var highest = ZERO;
    for (var end = 0u; end < 2u; end++) {
        let from_last = end == 1u;
        let upper = from_last != has_sign(width);
        let limit = select(negated(ONE), from_u32(size), upper);
        var number = select(ZERO, last, from_last);
        var place = ZERO;
        var beyond = true;
        for (var attempt = 0u; (attempt < 3u) & beyond; attempt++) {
            if attempt == 1u {
                number = larger(round_down(over(minus(limit, origin), spacing)), ZERO);
                number = select(number, last, less(last, number));
            } else if attempt == 2u {
                number = plus(number, select(ONE, negated(ONE), from_last));
            }
            place = plus(origin, over(times(plus(number, HALF), width), samples));
            beyond = select(less(place, limit), less(limit, place), upper);
        }
        if beyond {
            return Bin();
        }
        first_within = select(number, first_within, from_last);
        last_within = number;
        lowest = select(place, lowest, upper);
        highest = select(highest, place, upper);
    }
    // Samples are at least half a cell apart unless their number is fixed.
    let count = clamped_floor(plus(minus(last_within, first_within), ONE), 1u << 26u);
    if count == 0u {
        return Bin();
    }
    return Bin(
        clamped_floor(lowest, size - 1u),
        clamped_floor(round_up(highest), size - 1u) + 1u,
        to_fixed(lowest),
        to_fixed(select(without_sign(spacing), ONE, count == 1u)),
        count,
        reciprocal(samples),
    );
}
{% else %}
// The upper 26 bits of `a`. Its product with a bin's number is exact, and so is that of the rest.
fn upper_half(a: Double) -> Double {
    return Double(0u, a.y & ~31u, a.zw);
}

// Bin `index` of `parts` between two coordinates. For cells a..=e, edge i lies at
// (a * (parts - i) + e * i + i) / parts. The sums are exact wherever the edge is near the map.
fn bin_between(low: Double, high: Double, index: u32, parts: u32, size: u32) -> Bin {
    let scale = from_f64_bits(p.spatial_scale);
    let pad = times(plus(minus(high, low), ONE), from_f64_bits(p.pad_ratio));
    let a = round_half_away(times(minus(low, pad), scale));
    let e = larger(minus(round_half_away(times(plus(high, pad), scale)), from_u32(p.by_position)), a);
    let a_rest = minus(a, upper_half(a));
    let e_rest = minus(e, upper_half(e));
    var edges = vec2(0u);
    for (var end = 0u; end < 2u; end++) {
        let before = from_u32(index + end);
        let after = from_u32(parts - index - end);
        let coarse = plus(times(upper_half(a), after), times(upper_half(e), before));
        let fine = plus(times(a_rest, after), times(e_rest, before));
        // Adding parts - 1 rounds the end up.
        let total = plus(plus(coarse, fine), from_u32(index + end * parts));
        edges = vec2(edges.y, clamped_floor(over(total, from_u32(parts)), size - min(size, p.by_position)));
    }
    return Bin(edges.x, edges.y);
}
{% endif %}

// One invocation computes one bin of one ROI.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let slot = take_from(&index, p.slots);
    let row = take_from(&index, p.rows);
    if index != 0u {
        return;
    }
    let at = at2(p.bins, row, slot);
    if !is_valid(row, 5u) {
        if slot == 0u {
            report_invalid(row);
        }
        bins[at] = Bin();
        return;
    }
    let across = slot >= p.output_size.x;
    let corner = at2(p.rois, row, select(2u, 1u, across));
    bins[at] = bin_between(
        from_f32_bits(rois[corner]),
        from_f32_bits(rois[corner + 2u]),
        select(slot, slot - p.output_size.x, across),
        select(p.output_size.x, p.output_size.y, across),
        select(p.map_size.x, p.map_size.y, across),
    );
}
