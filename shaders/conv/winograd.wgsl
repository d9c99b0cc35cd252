// Winograd's F(4, 3) along one axis, by evaluation at 0, 1, -1, 2, -1/2 and infinity. These points
// lose less precision than the usual 0, 1, -1, 2 and -2.

alias Six = array<f32, 6>;

fn transform_filter(g: vec3<f32>) -> Six {
    return Six(
        g.x,
        -(g.x + g.y + g.z) / 3.0,
        (g.x - g.y + g.z) / 3.0,
        (g.x + 2.0 * g.y + 4.0 * g.z) / 15.0,
        (-16.0 * g.x + 8.0 * g.y - 4.0 * g.z) / 15.0,
        g.z,
    );
}

fn transform_input(d: Six) -> Six {
    return Six(
        d[0] + 1.5 * d[1] - 2.0 * d[2] - 1.5 * d[3] + d[4],
        -d[1] - 2.5 * d[2] - 0.5 * d[3] + d[4],
        d[1] + 0.5 * d[2] - 2.5 * d[3] + d[4],
        -0.5 * d[1] - d[2] + 0.5 * d[3] + d[4],
        2.0 * d[1] - d[2] - 2.0 * d[3] + d[4],
        d[1] + 1.5 * d[2] - 2.0 * d[3] - 1.5 * d[4] + d[5],
    );
}

fn transform_output(m: Six) -> vec4<f32> {
    let even = m[1] + m[2];
    let odd = m[1] - m[2];
    return vec4(
        m[0] + even + m[3] + m[4],
        odd + 2.0 * m[3] - 0.5 * m[4],
        even + 4.0 * m[3] + 0.25 * m[4],
        odd + 8.0 * m[3] - 0.125 * m[4] + m[5],
    );
}

