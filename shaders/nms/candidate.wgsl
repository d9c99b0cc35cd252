// A box as NMS holds it.

struct Candidate {
    // The `order_of` x1, y1, x2 and y2.
    hull: vec4<i32>,
    category: i32,
    // Its row in the input, and its place in falling order of score.
    index: u32,
    place: u32,
}

// The sort key of a box that is dropped.
const DROPPED = 0xffffffffu;

