// What `exact.wgsl` offers, in f32. Each step is rounded alone, as in pydensecrf, so that a pixel on
// a face of its simplex falls on the same side as there.

alias Position = f32;

// Keeps the compiler from fusing the step that gave `value` with the next.
fn settled(value: f32) -> f32 {
    return opaque(value, p.keys.zero);
}

// A feature over its theta and times its factor, all given as bits.
fn scaled(bits: u32, scale: vec4<u32>) -> f32 {
    let quotient = rounded_quotient(bitcast<f32>(bits), bitcast<f32>(scale.x), p.keys.zero);
    return settled(quotient * bitcast<f32>(scale.y));
}

fn plus(a: f32, b: f32) -> f32 {
    return settled(a + b);
}

fn minus_times(a: f32, b: f32, factor: u32) -> f32 {
    return settled(a - settled(b * f32(factor)));
}

// A coordinate, as `cell * CORNERS + rest`.
struct Coordinate {
    cell: i32,
    rest: f32,
}

// Splits at the nearest multiple of CORNERS, with ties going to an even one.
fn nearest(position: f32) -> Coordinate {
    let cell = round(settled(position * (1.0 / CORNERS)));
    return Coordinate(i32(cell), settled(position - cell * CORNERS));
}

fn has_less_rest(a: Coordinate, b: Coordinate) -> bool {
    return a.rest < b.rest;
}

fn offset_of(coordinate: Coordinate, turn: i32) -> f32 {
    return coordinate.rest - f32(turn * CORNERS);
}
