// Finding the elements of a strip in a part of a tensor. In each dimension, coordinate `c` of the
// result is `(c >> shift) + start` of the tensor, so a shift repeats elements. Starts wrap.

{% include "elementwise/lines.wgsl" %}

// The shift of a dimension along which a part is broadcast.
const BROADCAST = 31u;

// Where a line lies in a binding. One that is broadcast has a step of 0.
struct Line {
    start: u32,
    step: u32,
    shift: u32,
}

fn line_in(window: Window, starts: vec4<u32>, shifts: vec4<u32>, origin: vec4<u32>) -> Line {
    let strides = vec4(window.strides.xyz, 1u);
    let shift = dot(shifts, p.along);
    let step = select(dot(strides, p.along), 0u, shift == BROADCAST);
    return Line(window.base + dot((origin >> shifts) + starts, strides), step, shift);
}

fn indices_on(line: Line, positions: vec4<u32>) -> vec4<u32> {
    return line.start + (positions >> vec4(line.shift)) * line.step;
}
