//! The tuning file: shared, stale, damaged, foreign and unwritable.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use inbounds::Gpu;
use inbounds::internals::tried_methods;
use proptest::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

use super::{FIRST, Layer, POINTWISE, SECOND};
use super::{entries, forward, only_second, reading, tuning, uses};
use crate::support::{damaged, seeded, with_warnings};

const FIXTURE: &str = include_str!("version-1.jsonl");

/// The entry that this device writes.
static OWN: LazyLock<Value> = LazyLock::new(|| {
    let (_folder, path) = file_of("");
    forward(&tuning(&path, only_second), POINTWISE);
    entries(&path).remove(0)
});

/// `text` with the fixture's last entry made this device's.
fn own(text: &str) -> String {
    ["adapter", "driver", "kernels"].iter().fold(text.replace('\r', ""), |text, field| {
        text.replace(&format!("\"{}\"", field.to_uppercase()), &OWN[field].to_string())
    })
}

fn file_of(bytes: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning é.jsonl");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

/// Asserts that two runs of the layer give exactly one warning, which says `words`.
#[track_caller]
fn assert_warns(gpu: &Gpu, words: &str) {
    let (_, warnings) = with_warnings(|| [(); 2].map(|()| forward(gpu, POINTWISE)));
    let fits = |warning: &str| warning.contains(words) && warning.contains("tuning é.jsonl");
    assert!(matches!(&warnings[..], [one] if fits(one)), "{warnings:?} should say {words:?}");
}

#[test]
fn the_fixture_is_what_is_written_and_reads_however_it_was_saved() {
    let text = own(FIXTURE);
    let (_folder, path) = file_of(text.lines().take(2).collect::<Vec<_>>().join("\n"));
    forward(&tuning(&path, only_second), POINTWISE);
    assert_eq!(fs::read_to_string(&path).unwrap(), text);

    let windows = format!("\u{feff}{}\r\n", text.replace('\n', " \r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let retyped = text.trim_end().replace("channels 5", " channels\u{a0}5");
    for bytes in [text.into_bytes(), retyped.into(), windows.into(), utf16] {
        let (_folder, path) = file_of(&bytes);
        let gpu = reading(&path);
        assert_eq!(with_warnings(|| uses(&gpu, POINTWISE, SECOND)), (true, vec![]));
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn a_stale_or_damaged_entry_is_ignored_with_a_warning_and_tuned_again() {
    let faulty = [
        ("DRIVER", "an older one", "an older one"),
        ("KERNELS", "0", "other kernels"),
        (SECOND, "retired-7", "retired-7"),
        (SECOND, "winograd-direct-4", "winograd-direct-4"),
        ("\"KERNELS\"}", "\"KER", "line 3"),
    ];
    for (from, to, words) in faulty {
        let (_folder, path) = file_of(own(&FIXTURE.replace(from, to)));
        let gpu = tuning(&path, only_second);
        assert_warns(&gpu, words);
        assert!(!tried_methods(&gpu).is_empty());
        let entries = entries(&path);
        assert_eq!((entries[0]["method"].as_str(), entries.last()), (Some(FIRST), Some(&*OWN)));
    }
}

#[test]
fn reading_alone_measures_and_writes_nothing() {
    let (_folder, path) = file_of(FIXTURE);
    let gpu = reading(&path);
    assert_warns(&gpu, "no entries");
    assert!(!uses(&gpu, POINTWISE, FIRST) && !uses(&gpu, POINTWISE, SECOND));
    assert_eq!(fs::read_to_string(&path).unwrap(), FIXTURE);
    fs::remove_file(&path).unwrap();
    assert_warns(&reading(&path), "no entries");
    assert!(!path.exists());
}

#[test]
fn a_newer_or_foreign_file_is_never_replaced() {
    let files = [
        (own(FIXTURE).replace("\"version\": 1", "\"version\": 2"), "version 2"),
        ("{\"version\": 1, \"notes\": \"mine\"}\n".into(), "not a tuning file"),
        (own(FIXTURE) + &"\n".repeat(4 << 20), "4 MiB"),
    ];
    for (text, words) in files {
        let (folder, path) = file_of(&text);
        let gpu = tuning(&path, only_second);
        assert_warns(&gpu, words);
        assert!(fs::read_to_string(&path).unwrap() == text && !tried_methods(&gpu).is_empty());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn a_path_that_cannot_be_written_warns_and_the_winner_is_still_used() {
    let (folder, path) = file_of("");
    let mut permissions = fs::metadata(&path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    let not_a_file = folder.path().join("a/tuning é.jsonl");
    fs::create_dir_all(&not_a_file).unwrap();
    for (path, words) in [(&path, "read-only"), (&path.join("b"), ""), (&not_a_file, "not a file")]
    {
        let gpu = tuning(path, only_second);
        assert_warns(&gpu, words);
        assert!(uses(&gpu, POINTWISE, SECOND));
    }
    assert_eq!(fs::read(&path).unwrap(), b"");
}

#[test]
fn writers_keep_each_others_entries_and_the_first_winner_stands() {
    let (_folder, path) = file_of("");
    let gpus = [(); 3].map(|()| tuning(&path, only_second));
    std::thread::scope(|scope| {
        for (index, gpu) in gpus.iter().enumerate() {
            let layer = move |turn: usize| Layer { channels: 6 + 3 * turn + index, ..POINTWISE };
            scope.spawn(move || (0..4).for_each(|turn| drop(forward(gpu, layer(turn)))));
        }
    });
    assert_eq!(entries(&path).len(), 12);

    fs::write(&path, own(&FIXTURE.replace(SECOND, FIRST))).unwrap();
    assert!(uses(&gpus[0], POINTWISE, FIRST));
    assert_eq!(entries(&path)[1]["method"], FIRST);
}

#[test]
fn a_full_file_drops_its_oldest_entries() {
    let [header, other, _] = FIXTURE.lines().collect::<Vec<_>>()[..] else { unreachable!() };
    let numbered = |index| other.replace("groups 1", &format!("groups {index}")) + "\n";
    let (_folder, path) =
        file_of(format!("{header}\n{}", String::from_iter((0..9000).map(numbered))));
    forward(&tuning(&path, only_second), POINTWISE);
    let text = fs::read_to_string(&path).unwrap();
    assert!(
        text.len() <= 2 << 20 && !text.contains(&numbered(0)) && text.contains(&numbered(8999))
    );
    assert_eq!(serde_json::from_str::<Value>(text.lines().last().unwrap()).unwrap(), *OWN);
}

#[test]
fn the_lock_file_of_a_dead_process_keeps_nobody_out() {
    let (_folder, path) = file_of("");
    let lock = path.with_extension("jsonl.inbounds-lock");
    fs::File::create(&lock).unwrap();
    forward(&tuning(&path, only_second), POINTWISE);
    assert_eq!((entries(&path).len(), lock.exists()), (1, cfg!(not(unix))));
}

#[cfg(unix)]
#[test]
fn a_link_and_the_permissions_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, path) = file_of("");
    let link = folder.path().join("link");
    symlink(path.file_name().unwrap(), &link).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    forward(&tuning(&link, only_second), POINTWISE);
    assert!(link.is_symlink() && entries(&path).len() == 1);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn damage_never_affects_a_result_or_another_line(bytes in damaged(own(FIXTURE).into(), 1000)) {
        let (_folder, path) = file_of(&bytes);
        let gpu = tuning(&path, only_second);
        let (_, warnings) = with_warnings(|| forward(&gpu, POINTWISE));
        let after = fs::read(&path).unwrap();
        let [before, text] = [&bytes, &after].map(|bytes| String::from_utf8_lossy(bytes));
        let fixture = own(FIXTURE);
        let [header, other, mine] = fixture.lines().collect::<Vec<_>>()[..] else { unreachable!() };
        if bytes.is_empty() || before.lines().next() == Some(header) {
            let has = |text: &str, whole| text.lines().any(|line| line == whole);
            prop_assert!(has(&text, other) || !has(&before, other), "{text}");
            prop_assert!(has(&text, mine) || after == bytes, "{text}");
        } else {
            prop_assert!(after == bytes && warnings.len() == 1, "{warnings:?}");
        }
    }
}
