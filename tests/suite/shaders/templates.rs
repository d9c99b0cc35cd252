//! How a kernel's source is put together, and how a fault in it is reported.

use std::collections::BTreeSet;
use std::path::Path;

use inbounds::{Result, Tensor, internals};

use crate::support::{assert_refused, gpu};

/// Runs a kernel whose fourth line is `head`, and whose seventh is `body`.
fn run(head: &str, body: &str) -> Result<Vec<f32>> {
    let source = format!(
        "struct Params {{ elements: Span, input: Window, output: Window }}
        @group(0) @binding(0) var<storage, read> input: array<f32>;
        @group(0) @binding(1) var<storage, read_write> output: array<f32>;
        {head}
        {{% for i in range(9) %}}const C{{{{ i }}}} = {{{{ i }}}}.0;{{{{ '\\n' }}}}{{% endfor %}}
        @compute @workgroup_size(1) fn main() {{
            {body}
        }}"
    );
    internals::run_as_library("mine", &source, &Tensor::full(gpu(), [1], 3.0f32)?)?.to_vec()
}

#[test]
fn two_sources_of_one_name_never_share_a_pipeline() {
    assert_eq!(run("", "output[0] = input[0] + C1;").unwrap(), [4.0]);
    assert_eq!(run("", "output[0] = input[0] + C2;").unwrap(), [5.0]);
}

#[test]
fn a_file_is_included_once_however_many_ask_for_it() {
    let head = r#"{% include "shared/order.wgsl" %}{% include "nms/hull.wgsl" %}"#.repeat(2);
    let body = "output[0] = f32(order_of(bitcast<u32>(input[0])) > 0);";
    assert_eq!(run(&head, body).unwrap(), [1.0]);
}

#[test]
fn a_fault_is_reported_at_the_line_of_the_file_where_it_was_written() {
    let include = r#"{% include "shared/order.wgsl" %}"#;
    let unknown = run(include, "output[0] = missing;");
    assert_refused!(unknown, Shader, ["missing", "shaders/mine.wgsl:7: output[0]"]);
    let invalid = run(include, "input[0] = 1.0;");
    assert_refused!(invalid, Shader, ["shaders/mine.wgsl:7: input[0]"]);
    assert_refused!(run("", "{{ unset }}"), Shader, ["undefined", "mine.wgsl:7"]);
    assert_refused!(run(r#"{% include "no.wgsl" %}"#, ""), Shader, ["no.wgsl", "mine.wgsl:4"]);

    let helper = include_str!("../../../shaders/shared/order.wgsl");
    let line = 1 + helper.lines().position(|line| line.starts_with("fn order_of(")).unwrap();
    let twice = run(&format!("{include} fn order_of() {{}}"), "");
    let first = format!("shaders/shared/order.wgsl:{line}: fn order_of(");
    assert_refused!(twice, Shader, [&first, "shaders/mine.wgsl:4"]);
}

#[test]
fn an_unknown_kernel_constant_or_variant_is_an_error() {
    let source = internals::kernel_source;
    assert!(source("roi/cull", &[("method", "align")]).unwrap().contains("fn tap("));
    assert_refused!(source("roi/cull", &[("method", "aling")]), Shader, ["no method \"aling\""]);
    assert_refused!(source("roi/cull", &[]), Shader, ["undefined", "roi/bin.wgsl:"]);
    let stray = source("roi/cull", &[("method", "align"), ("mode", "max")]);
    assert_refused!(stray, Shader, ["no constant `mode`"]);
    assert_refused!(source("roi/nothing", &[]), Shader, ["roi/nothing.wgsl"]);
}

/// A misspelt name in a shader would leave its branch out of every variant.
#[test]
fn every_name_that_a_shader_compares_with_is_that_of_a_variant() {
    let variants = internals::kernel_sources().unwrap();
    let words = variants.iter().flat_map(|(name, _)| name.split(' '));
    let given: BTreeSet<_> = words.filter_map(|word| word.split_once('=')).collect();
    let mut compared = 0;
    for (file, text) in super::shader_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders"))
    {
        for (at, sign) in text.match_indices(" == \"").chain(text.match_indices(" != \"")) {
            let constant = text[..at].rsplit([' ', '(']).next().unwrap();
            let name = text[at + sign.len()..].split('"').next().unwrap();
            if given.iter().any(|own| own.0 == constant) {
                assert!(given.contains(&(constant, name)), "{file}: {constant} is never {name}");
                compared += 1;
            }
        }
    }
    assert!(compared > 10);
}
