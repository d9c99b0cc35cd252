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

// The transposes of the output's and the filter's transforms, for the weight gradient.

fn transform_gradient(y: vec4<f32>) -> Six {
    return Six(
        y.x,
        y.x + y.y + y.z + y.w,
        y.x - y.y + y.z - y.w,
        y.x + 2.0 * y.y + 4.0 * y.z + 8.0 * y.w,
        y.x - 0.5 * y.y + 0.25 * y.z - 0.125 * y.w,
        y.w,
    );
}

fn transform_weight(u: Six) -> vec3<f32> {
    return vec3(
        u[0] + (u[2] - u[1]) / 3.0 + (u[3] - 16.0 * u[4]) / 15.0,
        -(u[1] + u[2]) / 3.0 + (2.0 * u[3] + 8.0 * u[4]) / 15.0,
        (u[2] - u[1]) / 3.0 + 4.0 * (u[3] - u[4]) / 15.0 + u[5],
    );
}

