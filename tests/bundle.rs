//! The bundle's script, with stand-ins for its programs.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

/// A laptop with Intel's GPU, whose NVIDIA card shows only through the bundle's own manifest.
const DOCTOR: &str = r#"
echo "ran $*"
echo "Adapter 0: Intel(R) UHD Graphics (Vulkan, integrated)"
echo "  driver              Intel open-source Mesa driver Mesa 25.0.7"
case ${VK_ICD_FILENAMES:-} in *icd-egl.json)
    echo "Adapter 1: Tesla T4 (Vulkan, discrete)"
    echo "  driver              NVIDIA 580.65.06"
esac"#;

/// The exit status and the report, where the comparison with CUDA runs the script `cuda`.
fn run(cuda: &str) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    let (source, bin) = (Path::new("scripts/bundle"), folder.path().join("bin"));
    let speed =
        format!("echo \"timed $INBOUNDS_BENCH\"\nif [ $INBOUNDS_BENCH = cuda ]; then {cuda}; fi");
    fs::create_dir(&bin).unwrap();
    for (name, script) in [("inbounds", DOCTOR), ("speed", &speed), ("nvidia-smi", "echo T4")] {
        fs::write(bin.join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::create_dir(folder.path().join("nvidia")).unwrap();
    for name in ["run.sh", "nvidia/icd-egl.json"] {
        fs::copy(source.join(name), folder.path().join(name)).unwrap();
    }
    fs::write(folder.path().join("BUILD"), "a test\n").unwrap();

    let mut script = Command::new("bash");
    // The report's name is relative to a folder that is not the bundle's.
    script.args(["../run.sh", "report.md"]).current_dir(&bin);
    script.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    let output = script.env_remove("VK_ICD_FILENAMES").env_remove("VK_DRIVER_FILES").output();
    (output.unwrap().status.code(), fs::read_to_string(bin.join("report.md")).unwrap())
}

#[test]
fn the_report_says_what_ran_and_on_which_driver() {
    let not_run = "echo 'The comparison with CUDA was not run: there is no NVIDIA driver.'";
    assert!(include_str!("../benches/speed/cuda/mod.rs").contains("with CUDA was not run: "));
    for (cuda, outcome, status) in
        [("true", "finished", 0), (not_run, "skipped", 0), ("exit 3", "FAILED with status 3", 1)]
    {
        let (code, report) = run(cuda);
        assert_eq!(code, Some(status), "{report}");
        let row = format!("| Comparison with CUDA | {outcome} |");
        let found = "Vulkan driver: through `nvidia/icd-egl.json`";
        let timed = ["timed host", "timed models", "timed product", "timed sampling"];
        for part in
            [&row, "ran doctor --full", found, "| Operators | finished |"].into_iter().chain(timed)
        {
            assert!(report.contains(part), "{part} is not in {report}");
        }
    }
}
