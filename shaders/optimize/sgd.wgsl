{% include "optimize/slope.wgsl" %}
{% include "optimize/watch.wgsl" %}
{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    weight: Window,
    gradient: Window,
    velocity: Window,
    new_weight: Window,
    new_velocity: Window,
    clip: Window,
    has_clip: u32,
    learning_rate: f32,
    weight_decay: f32,
    momentum: f32,
    nesterov: u32,
    has_velocity: u32,
    keeps_velocity: u32,
}

@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read> velocity: array<f32>;
@group(0) @binding(3) var<storage, read_write> new_weight: array<f32>;
@group(0) @binding(4) var<storage, read_write> new_velocity: array<f32>;

fn visit(i: u32) {
    let old = weight[at1(p.weight, i)];
    let slope = clipped_slope(i) + p.weight_decay * old;
    var speed = slope;
    if p.has_velocity != 0u {
        speed += p.momentum * velocity[at1(p.velocity, i)];
    }
    if p.keeps_velocity != 0u {
        new_velocity[at1(p.new_velocity, i)] = watched(speed, p.new_velocity.zero);
    }
    let direction = select(speed, slope + p.momentum * speed, p.nesterov != 0u);
    new_weight[at1(p.new_weight, i)] = watched(old - p.learning_rate * direction, p.new_weight.zero);
}
