// The binary cross-entropy of logits.

{% include "shared/four.wgsl" %}
{% include "shared/checked.wgsl" %}
{% include "elementwise/logarithm.wgsl" %}

fn logistic(logit: Floats, goal: Floats) -> Floats {
    let miss = select(goal, 1.0 - goal, logit > ZEROS);
    return keep_nan(gated(abs(logit), miss) + log_of_one_plus(decay(logit)), logit);
}

// A target outside 0 to 1, by more than rounding, would give a loss with no lower bound.
fn check_targets(goals: Floats, weights: Floats) {
    let is_invalid = (abs(goals - 0.5) > Floats(0.50001)) & !are_nan(goals) & !are_zero(weights);
    if any(is_invalid) {
        let invalid = select(Words(0u), words(goals), is_invalid);
        report_operands(max(max(invalid.x, invalid.y), max(invalid.z, invalid.w)), 0u);
    }
}
