//! The `inbounds` program, run as a user runs it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use inbounds::nn::Weights;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::Value;
use tempfile::{TempDir, tempdir};
use testkit::damage;

const GIVEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases");

/// A case file in the making.
#[derive(Clone, Default)]
struct Case {
    metadata: HashMap<String, String>,
    tensors: HashMap<&'static str, (Dtype, Vec<usize>, Vec<u8>)>,
}

impl Case {
    /// A convolution that doubles `[1, 200]`.
    fn doubling() -> Self {
        (Self::default().with("op", "conv2d").with("params", r#"{"stride": [1, 1]}"#))
            .floats("in.input", &[1.0, 200.0])
            .floats("in.weight", &[2.0])
    }

    fn with(mut self, key: &str, value: &str) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Adds one row of an image.
    fn floats(self, name: &'static str, values: &[f32]) -> Self {
        self.tensor(name, Dtype::F32, &[1, 1, 1, values.len()], bytemuck::cast_slice(values))
    }

    fn tensor(mut self, name: &'static str, dtype: Dtype, shape: &[usize], bytes: &[u8]) -> Self {
        self.tensors.insert(name, (dtype, shape.into(), bytes.into()));
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let views = self.tensors.iter().map(|(name, (dtype, shape, bytes))| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        safetensors::serialize(views, Some(self.metadata.clone())).unwrap()
    }

    fn save(&self, folder: impl AsRef<Path>, name: &str) -> PathBuf {
        let path = folder.as_ref().join(name).with_extension("safetensors");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, self.bytes()).unwrap();
        path
    }
}

fn inbounds(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_inbounds"));
    command.arg(subcommand);
    command
}

fn stdout(output: &Output) -> &str {
    std::str::from_utf8(&output.stdout).unwrap()
}

/// The reports of a `replay --json`, whose exit status must agree with them.
fn reports(command: &mut Command) -> Vec<Value> {
    let output = command.arg("--json").output().unwrap();
    let lines = stdout(&output).lines();
    let reports: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    let any_failed = reports.iter().any(|report| report["status"] == "failed");
    assert_eq!(output.status.code(), Some(any_failed.into()), "{output:?}");
    reports
}

#[track_caller]
fn assert_report(report: &Value, status: &str, words: &str) {
    let message = report["message"].as_str().unwrap_or_default();
    assert!(report["status"] == status && message.contains(words), "{report}: {status}, {words}");
    assert_eq!(report["ok"], status != "failed");
}

/// Replays a table of cases in one run, each with its status and some words of its message.
#[track_caller]
fn assert_replays(table: &[(Case, &str, &str)]) {
    let folder = tempdir().unwrap();
    for (index, (case, ..)) in table.iter().enumerate() {
        case.save(&folder, &format!("{index:02}"));
    }
    let reports = reports(inbounds("replay").arg(folder.path()));
    assert_eq!(reports.len(), table.len());
    for (report, (_, status, words)) in reports.iter().zip(table) {
        assert_report(report, status, words);
    }
}

#[test]
fn every_given_case_passes_and_repeats_bit_for_bit() {
    let folders = fs::read_dir(GIVEN).unwrap().flat_map(|op| fs::read_dir(op.unwrap().path()));
    let reports = reports(inbounds("replay").arg(GIVEN));
    assert_eq!(reports.len(), folders.flatten().count());
    assert!(reports.is_sorted_by_key(|report| Path::new(report["case"].as_str().unwrap())));
    for report in &reports {
        let is_timed = ["device_ms", "round_trip_ms"].iter().all(|key| report[key].is_f64());
        let status = &report["status"];
        assert!((status == "passed" && is_timed) || status == "refused", "{report}");
    }
}

#[test]
fn results_are_judged_by_the_stated_rule() {
    let wanting = |values: &[f32]| Case::doubling().floats("want.output", values);
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let integers = Case::doubling().tensor("want.output", Dtype::I32, &[1, 1, 1, 2], &[0; 8]);
    let backward = wanting(&[2.0, 400.0]).floats("in.grad_output", &[3.0, 1.0]);
    assert_replays(&[
        (Case::doubling(), "ran", ""),
        (wanting(&[2.03, 400.0]), "passed", ""),
        (
            wanting(&[2.05, 400.0]),
            "failed",
            "1 of 2 elements, first at [0, 0, 0, 0]: 2.0, not 2.05",
        ),
        (wanting(&[2.05, 400.0]).with("tolerance", "1e-3"), "passed", ""),
        (wanting(&[2.0, nan]), "failed", "400.0, not NaN"),
        (wanting(&[2.0, 400.0]).floats("in.input", &[1.0, nan]), "failed", "NaN, not 400.0"),
        (wanting(&[2.0, nan]).floats("in.input", &[1.0, nan]), "passed", ""),
        (wanting(&[9.0, infinity]).floats("in.input", &[1.0, infinity]), "failed", "2.0, not 9.0"),
        (wanting(&[2.0]), "failed", "has shape [1, 1, 1, 2], not [1, 1, 1, 1]"),
        (integers, "failed", "wants I32"),
        (
            wanting(&[2.0, 400.0]).floats("want.grad_weight", &[1.0]),
            "failed",
            "`grad_weight` is wanted",
        ),
        (backward.clone().floats("want.grad_weight", &[203.0]), "passed", ""),
        (backward.floats("want.grad_input", &[6.0, 3.0]), "failed", "`grad_input` differs"),
    ]);
}

#[test]
fn nothing_in_a_case_is_ignored() {
    let with = |key, value| Case::doubling().with(key, value);
    let no_weight = Case::default().with("op", "conv2d").floats("in.input", &[1.0]);
    assert_replays(&[
        (with("op", "conv3d\x1b[2J"), "failed", "unknown op \"conv3d"),
        (with("params", r#"{"strides": [1, 1]}"#), "failed", "unknown param \"strides\""),
        (with("params", r#"{"stride": [1.5, 1]}"#), "failed", "\"stride\" is [1.5,1]"),
        (with("params", r#"{"padding": [1, 1]}"#), "failed", "a list of 4"),
        (with("params", r#"{"groups": "1"}"#), "failed", "\"groups\""),
        (with("params", r#"{"stride": [-1, 1]}"#), "failed", "\"stride\" is [-1,1]"),
        (with("params", "[]"), "failed", "JSON object"),
        (with("params", r#"{"groups": 1.0, "stride": null}"#), "ran", ""),
        (with("tolerance", "NaN"), "failed", "`tolerance`"),
        (with("version", "1"), "ran", ""),
        (with("version", "2").with("op", "new"), "failed", "install a newer"),
        (with("version", "0"), "failed", "`version`"),
        (Case::doubling().floats("in.bais", &[1.0]), "failed", "unknown input \"in.bais\""),
        (Case::doubling().floats("output", &[1.0]), "failed", "tensor \"output\""),
        (Case::doubling().tensor("in.bias", Dtype::F64, &[1], &[0; 8]), "failed", "is F64"),
        (no_weight, "failed", "\"in.weight\""),
        (Case::default().floats("weight", &[1.0]), "failed", "no `op`"),
    ]);
}

#[test]
fn only_a_refusal_of_the_call_satisfies_a_refused_case() {
    let refused = |params| Case::doubling().with("refused", "it is bad").with("params", params);
    let nms = (Case::default().with("op", "nms").with("refused", "no threshold"))
        .tensor("in.boxes", Dtype::F32, &[1, 4], &[0; 16])
        .tensor("in.scores", Dtype::F32, &[1], &[0; 4]);
    assert_replays(&[
        (refused(r#"{"stride": [0, 1]}"#), "refused", "conv2d: "),
        (refused(r#"{"stride": [-1, 1]}"#), "refused", "\"stride\""),
        (refused(r#"{"groups": 1e30}"#), "refused", "\"groups\""),
        (nms.with("params", r#"{"iou_threshold": NaN}"#), "refused", "nms: "),
        (refused("{}"), "failed", "must be refused: it is bad"),
        (refused(r#"{"stride": [-1, 1], "typo": 1}"#), "failed", "\"typo\""),
        (refused(r#"{"stride": [-1, "1"]}"#), "failed", "\"stride\""),
        (refused("{}").with("op", "conv3d"), "failed", "unknown op"),
    ]);

    let folder = tempdir().unwrap();
    let large = refused(r#"{"padding": [2000, 2000, 2000, 2000]}"#).save(&folder, "large");
    let reports = reports(inbounds("replay").arg(large).env("INBOUNDS_MEMORY_BUDGET", "1MiB"));
    assert_report(&reports[0], "failed", "budget");
}

#[test]
fn a_path_that_leads_to_no_case_fails_and_the_rest_run() {
    let folder = tempdir().unwrap();
    let [empty, absent, cases] = ["empty", "absent", "cases"].map(|name| folder.path().join(name));
    fs::create_dir(&empty).unwrap();
    Case::doubling().save(&cases, "deep/down/one");
    fs::write(cases.join("README.md"), "Not a case.").unwrap();
    fs::write(cases.join("._one.safetensors"), "Left by macOS.").unwrap();
    let found = reports(inbounds("replay").args([&empty, &absent, &cases]));
    assert_eq!(found.len(), 3);
    assert_report(&found[0], "failed", "no .safetensors file");
    assert_report(&found[1], "failed", "cannot be read");
    assert_report(&found[2], "ran", "");

    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&cases, cases.join("deep/again")).unwrap();
        let found = reports(inbounds("replay").arg(&cases));
        assert_eq!(found.len(), 2);
        assert_report(&found[0], "failed", "loop");
    }
}

fn output_in(folder: &TempDir, file: &str) -> Vec<f32> {
    Weights::open(folder.path().join(file)).unwrap().to_vec("output").unwrap()
}

#[test]
fn out_keeps_every_result_and_replaces_only_results() {
    let folder = tempdir().unwrap();
    let case = Case::doubling().floats("in.grad_output", &[3.0, 1.0]).save(&folder, "a/only");
    Case::doubling().save(&folder, "a/twin");
    Case::doubling()
        .floats("in.weight", &[3.0])
        .floats("want.output", &[0.0; 2])
        .save(&folder, "b/twin");
    let replay = |cases: &str, out: &str| {
        reports(inbounds("replay").current_dir(&folder).args([cases, "--out", out]))
    };
    // The second run finds the results of the first inside the folder that it searches.
    for _ in 0..2 {
        let statuses: Vec<_> = replay(".", "out").iter().map(|r| r["status"].clone()).collect();
        assert_eq!(statuses, ["ran", "ran", "failed"]);
        assert_eq!(output_in(&folder, "out/a/twin.safetensors"), [2.0, 400.0]);
        assert_eq!(output_in(&folder, "out/b/twin.safetensors"), [3.0, 600.0]);
    }
    let only = Weights::open(folder.path().join("out/only.safetensors")).unwrap();
    assert_eq!(only.names().collect::<Vec<_>>(), ["grad_input", "grad_weight", "output"]);
    assert_eq!(only.metadata()["inbounds_results"], "1");
    assert_eq!(fs::read_dir(folder.path().join("out")).unwrap().count(), 3);

    let before = fs::read(&case).unwrap();
    assert_report(&replay("a/only.safetensors", "b/../a")[0], "failed", "would overwrite");
    assert_report(&replay("a/twin.safetensors", "b")[0], "failed", "would overwrite");
    assert_eq!(fs::read(&case).unwrap(), before);
    let into_a_file = inbounds("replay").arg(&case).arg("--out").arg(&case).output().unwrap();
    assert_eq!((into_a_file.status.code(), stdout(&into_a_file)), (Some(1), ""));
}

#[test]
fn text_has_a_line_per_case_and_a_summary() {
    let folder = tempdir().unwrap();
    Case::doubling().floats("want.output", &[2.0, 400.0]).save(&folder, "good");
    Case::doubling().floats("want.\x1b[2J\n", &[0.0]).save(&folder, "odd");
    let output = inbounds("replay").arg(folder.path()).args(["--repeat", "3"]).output().unwrap();
    let lines: Vec<_> = stdout(&output).lines().collect();
    assert_eq!((output.status.code(), lines.len()), (Some(1), 3), "{output:?}");
    assert!(lines[0].starts_with("passed") && lines[0].contains("round trip"), "{lines:?}");
    assert!(lines[1].starts_with("FAILED") && lines[1].contains("\\u001b[2J\\u000a"), "{lines:?}");
    assert!(lines[2].starts_with("1 passed") && lines[2].contains("1 failed"), "{lines:?}");
}

#[test]
fn a_closed_pipe_changes_neither_the_results_nor_the_exit_status() {
    let folder = tempdir().unwrap();
    let cases = ["one", "two"].map(|name| Case::doubling().save(&folder, name));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = inbounds("replay");
    command.current_dir(&folder).args(cases).args(["--out", "out"]).stdin(Stdio::null());
    let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(0));
    assert_eq!(output_in(&folder, "out/two.safetensors"), [2.0, 400.0]);
}

#[test]
fn each_damaged_case_gets_a_report() {
    let (folder, mut runner) = (tempdir().unwrap(), TestRunner::deterministic());
    let names = ["conv2d/refused-groups", "conv_transpose2d/empty-batch", "nms/tied-scores"];
    let mut truncated = Vec::new();
    for name in names {
        let whole = fs::read(format!("{GIVEN}/{name}.safetensors")).unwrap();
        let (len, copies) = (whole.len(), damage::damaged(whole, 700));
        for _ in 0..150 {
            let bytes = copies.new_tree(&mut runner).unwrap().current();
            let path = folder.path().join(format!("{:03}.safetensors", truncated.len()));
            truncated.push(bytes.len() < len);
            fs::write(path, bytes).unwrap();
        }
    }
    let reports = reports(inbounds("replay").arg(folder.path()));
    assert_eq!(reports.len(), truncated.len());
    for (report, _) in reports.iter().zip(truncated).filter(|(_, truncated)| *truncated) {
        assert_report(report, "failed", "download or save it again");
    }
}

#[test]
fn doctor_describes_the_machine_and_passes() {
    let output = inbounds("doctor").env("INBOUNDS_MEMORY_BUDGET", "96MiB").output().unwrap();
    assert_eq!(output.status.code(), Some(0), "{output:?}");
    let parts =
        ["Adapter 0", "driver", "shader compiler", "limits", "features", "96 MiB", "passed"];
    for part in parts {
        assert!(stdout(&output).contains(part), "{part} is not in {}", stdout(&output));
    }
}

#[test]
fn the_full_doctor_compiles_every_variant_and_tests_every_family() {
    let mut doctor = inbounds("doctor");
    let output = doctor.arg("--full").env("INBOUNDS_TEST_POLICY", "card").output().unwrap();
    let text = stdout(&output);
    assert_eq!(output.status.code(), Some(0), "{text}");
    for part in ["dense_crf", "optimisers", "f16 allowed", "kernel variants", "slowest", "passed"] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn doctor_says_what_is_wrong_and_fails() {
    let mut settings = vec![
        ("INBOUNDS_MEMORY_BUDGET", "16KiB", "over the memory budget"),
        ("WGPU_ADAPTER_NAME", "no such card", "choose one of"),
    ];
    if cfg!(target_os = "linux") {
        settings.push(("VK_ICD_FILENAMES", "no-such-driver.json", "mesa-vulkan-drivers"));
    }
    for (name, value, words) in settings {
        let output =
            inbounds("doctor").env_remove("VK_DRIVER_FILES").env(name, value).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        let text = stdout(&output);
        assert!(text.contains(words) && text.contains(&format!("{name}={value}")), "{text}");
    }
}

#[test]
fn the_precision_flag_wins_over_the_environment() {
    let folder = tempdir().unwrap();
    // A layer that is wide enough for f16.
    let ones = |shape: &[usize]| 1f32.to_le_bytes().repeat(shape.iter().product());
    let [input, weight] = [[1, 32, 1, 1], [64, 32, 1, 1]];
    let case = Case::doubling().tensor("in.input", Dtype::F32, &input, &ones(&input));
    let case = case.tensor("in.weight", Dtype::F32, &weight, &ones(&weight)).save(&folder, "case");
    let uses_half = |variable: &str, flag: &[&str]| {
        let mut command = inbounds("replay");
        command.arg(&case).arg("--profile").args(flag).env("INBOUNDS_PRECISION", variable);
        let report = reports(command.env("INBOUNDS_TEST_POLICY", "card")).remove(0);
        report["profile"].to_string().contains("half=1")
    };
    let adapter = inbounds::Gpu::new().unwrap().adapter().clone();
    let has_half = adapter.features.iter().any(|name| name == "SHADER_F16");
    assert_eq!([uses_half("f32", &["--precision", "f16"]), uses_half("f16", &[])], [has_half; 2]);
    assert!(!uses_half("f16", &["--precision", "f32"]));

    let refused = inbounds("replay").arg(&case).args(["--precision", "f8"]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("f32 or f16"), "{refused:?}");
}

#[test]
fn the_environment_tunes_and_the_profile_names_the_kernels() {
    let folder = tempdir().unwrap();
    let case = Case::doubling().floats("want.output", &[2.0, 400.0]).save(&folder, "case");
    let replay = |tune: &str| {
        let mut command = inbounds("replay");
        command.arg(&case).arg("--profile").current_dir(&folder).env("INBOUNDS_CHECK", "0");
        command.env("INBOUNDS_TUNE", tune).env("INBOUNDS_TUNING_FILE", "tuning.jsonl");
        command
    };
    let tuned = reports(&mut replay("1")).remove(0);
    assert_report(&tuned, "passed", "");
    let file = fs::read_to_string(folder.path().join("tuning.jsonl")).unwrap();
    assert_eq!(file.lines().count(), 2);
    let [call] = &tuned["profile"]["calls"].as_array().unwrap()[..] else { panic!("{tuned}") };
    assert_eq!(call["op"], "conv2d");

    let again = replay("0").output().unwrap();
    assert!(stdout(&again).contains(call["kernels"][0]["name"].as_str().unwrap()), "{again:?}");
    assert!(!String::from_utf8_lossy(&again.stderr).contains("tuning file"), "{again:?}");
    assert!(stdout(&again).lines().any(|line| line.starts_with("calls  operator")), "{again:?}");
    let refused = replay("perhaps").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("INBOUNDS_TUNE"), "{refused:?}");
}
