{% include "detection/boxes.wgsl" %}
{% include "detection/shape.wgsl" %}
{% include "detection/match_labels.wgsl" %}

struct Params {
    copies: Span,
    rows: Span,
    truths: Span,
    boxes: Window,
    objects: Window,
    records: Window,
    overlaps: Window,
    indices: Window,
    verdicts: Window,
    format: Format,
    first: u32,
    last: u32,
    // 1 if each box starts with its image. Otherwise there is a copy of it for each image.
    are_rois: u32,
    image_count: u32,
    low: f32,
    high: f32,
    // The index that the first true box is given.
    first_index: u32,
    is_second_pass: u32,
    is_final_pass: u32,
}

@group(0) @binding(0) var<storage, read> boxes: array<f32>;
@group(0) @binding(1) var<storage, read> objects: array<Object>;
// The bits of each true box's highest overlap, which rise with it.
@group(0) @binding(2) var<storage, read_write> records: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read_write> overlaps: array<f32>;
@group(0) @binding(4) var<storage, read_write> indices: array<u32>;
@group(0) @binding(5) var<storage, read_write> verdicts: array<u32>;

// Overlaps that are equal but for rounding tie for a record.
const TIE = 0.99999;

struct Match {
    overlap: f32,
    index: u32,
    verdict: u32,
}

// What earlier launches found.
fn match_at(place: vec3<u32>) -> Match {
    if p.first != 0u && p.is_second_pass == 0u {
        return Match(0.0, 0u, IGNORED);
    }
    return Match(overlaps[place.x], indices[place.y], verdicts[place.z]);
}

// A true box's record is its highest overlap with any box.
// The first pass finds the box's best true box, and the records. The second promotes the box if
// it holds a record that is too low to have made it positive.
fn matched(box: Row, image: u32, is_open: bool, so_far: Match) -> Match {
    if !(is_open && (p.is_second_pass == 0u || (so_far.overlap > 0.0 && so_far.verdict != POSITIVE))) {
        return so_far;
    }
    var best = so_far.overlap;
    var index = so_far.index;
    var verdict = so_far.verdict;
    let own = shape_of(box);
    for (var truth = p.truths.start; truth < p.truths.end; truth++) {
        let at = at1(p.objects, truth);
        if objects[at].image == image {
            let other = objects[at].shape;
            if are_near(own, other) {
                let slot = at1(p.records, truth);
                let record = bitcast<f32>(atomicLoad(&records[slot]));
                let bar = TIE * record;
                if p.is_second_pass == 0u || (record > 0.0 && bar < p.high && bar <= best) {
                    let overlap = overlap_of(own, other);
                    if p.is_second_pass != 0u {
                        verdict = select(verdict, POSITIVE, overlap >= bar);
                    } else {
                        if overlap > record {
                            atomicMax(&records[slot], bitcast<u32>(overlap));
                        }
                        if overlap > best {
                            best = overlap;
                            index = p.first_index + truth;
                        }
                    }
                }
            }
        }
    }
    if p.is_second_pass == 0u {
        let otherwise = select(IGNORED, NEGATIVE, best < p.low);
        verdict = select(otherwise, POSITIVE, best >= p.high);
    }
    return Match(best, index, verdict);
}

// One invocation compares one box with this launch's true boxes of its image.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let row = take_from(&index, p.rows);
    if index >= len(p.copies) {
        return;
    }
    let copy = p.copies.start + index;
    let at = at2(p.boxes, row, p.are_rois);
    let box = {{ load("boxes", "at") }};
    var image = copy;
    var is_open = has_area(box);
    if p.are_rois != 0u {
        is_open &= names_an_image(boxes[at - 1u], p.image_count, row);
        image = u32(boxes[at - 1u]);
    }

    let place = vec3(at2(p.overlaps, copy, row), at2(p.indices, copy, row), at2(p.verdicts, copy, row));
    let best = matched(box, image, is_open, match_at(place));
    let is_settled = (p.last & p.is_final_pass) != 0u;
    overlaps[place.x] = best.overlap;
    indices[place.y] = select(best.index, 0u, is_settled && best.verdict != POSITIVE);
    verdicts[place.z] = best.verdict;
}
