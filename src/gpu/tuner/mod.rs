//! Which method won each problem on this device. Problems and methods are only names here.

mod file;
mod format;

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use format::{Contents, Entry, Setup, evenly_spaced};

use super::{AdapterInfo, Gpu, GpuOptions, Kernel, source};
use crate::sync::{CriticalSection, lock};
use crate::{Result, notice};

/// What an operator autotunes.
pub(crate) struct TuningKey<'a> {
    /// The name of a bucket of problems.
    pub problem: &'a str,
    /// The methods that can solve them.
    pub methods: &'a [String],
    /// Every kernel that a tuned method may launch. Winners are stale once these change.
    pub kernels: fn() -> Vec<Kernel>,
}

pub(crate) struct Tuner {
    path: Option<PathBuf>,
    measures: bool,
    adapter: AdapterInfo,
    /// Set when the file is first read.
    setup: OnceLock<Setup>,
    winners: Mutex<BTreeMap<String, String>>,
    /// Problems that were met and got no winner. They keep their default, so that results repeat.
    undecided: Mutex<HashSet<String>>,
    /// One problem is measured at a time, or each would disturb the other's times.
    turn: Mutex<()>,
    warned: Mutex<HashSet<&'static str>>,
}

impl Gpu {
    /// `None` unless the user asked for tuning or gave a file.
    pub(crate) fn tuner(&self) -> Option<&Tuner> {
        self.0.tuner.as_ref()
    }
}

impl Tuner {
    pub(super) fn new(adapter: &AdapterInfo, options: &GpuOptions) -> Result<Option<Self>> {
        let (path, mut measures) = (options.chosen_tuning_file(), options.chosen_tune()?);
        if measures && options.chosen_check()? {
            notice::warn(format_args!("nothing is tuned under the checker, which slows kernels"));
            measures = false;
        }
        Ok((measures || path.is_some()).then(|| Self {
            // The program may change its working directory later.
            path: path.map(|path| std::path::absolute(&path).unwrap_or(path)),
            measures,
            adapter: adapter.clone(),
            setup: OnceLock::new(),
            winners: Mutex::default(),
            undecided: Mutex::default(),
            turn: Mutex::default(),
            warned: Mutex::default(),
        }))
    }

    /// The index of the winner among the key's methods, which `measure` finds if need be.
    /// A problem gets the same answer for as long as the device is open.
    pub fn winner(
        &self,
        key: &TuningKey<'_>,
        measure: impl FnOnce() -> Result<Option<usize>>,
    ) -> Result<Option<usize>> {
        let setup = {
            let _others_wait = CriticalSection::enter();
            self.setup.get_or_init(|| self.load(&(key.kernels)()))
        };
        let known = self.known(key);
        if known.is_some() || !self.measures || lock(&self.undecided).contains(key.problem) {
            return Ok(known);
        }
        let _turn = lock(&self.turn);
        // Another thread may have measured it while this one waited.
        let known = self.known(key);
        if known.is_some() || lock(&self.undecided).contains(key.problem) {
            return Ok(known);
        }
        let Some(measured) = measure()? else {
            lock(&self.undecided).insert(key.problem.into());
            return Ok(None);
        };
        let winner = self.save(setup, key, measured);
        lock(&self.winners).insert(key.problem.into(), key.methods[winner].clone());
        Ok(Some(winner))
    }

    /// The winners of the problems whose names start with `prefix`.
    pub fn winners_of(&self, prefix: &str) -> Vec<String> {
        (lock(&self.winners).range::<str, _>((Bound::Included(prefix), Bound::Unbounded)))
            .take_while(|(problem, _)| problem.starts_with(prefix))
            .map(|(_, method)| method.clone())
            .collect()
    }

    fn known(&self, key: &TuningKey<'_>) -> Option<usize> {
        let method = lock(&self.winners).get(key.problem)?.clone();
        let index = key.index_of(&method);
        if index.is_none() {
            let problem = key.problem;
            self.warn("method", format!("ignoring {method:?}, which is no method for {problem:?}"));
        }
        index
    }

    /// Takes this setup's winners from the file, and says what else is there.
    fn load(&self, kernels: &[Kernel]) -> Setup {
        let setup = setup_of(&self.adapter, kernels);
        let Contents { entries, damaged } = match self.path.as_deref().map(file::read) {
            None => return setup,
            Some(Ok(contents)) => contents.unwrap_or_default(),
            Some(Err(error)) => {
                self.warn("file", format!("ignored and left as it is ({error}); use another path"));
                return setup;
            }
        };
        if let [first, ..] = damaged[..] {
            let count = damaged.len();
            self.warn("damage", format!("ignoring {count} damaged line(s), from line {first} on"));
        }
        let (current, others): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.setup == setup);
        let winners: BTreeMap<_, _> =
            current.into_iter().map(|entry| (entry.problem, entry.method)).collect();
        let is_stale = |entry: &&Entry| {
            entry.setup.adapter == setup.adapter && !winners.contains_key(&entry.problem)
        };
        let advice = if self.measures { "" } else { "; set INBOUNDS_TUNE=1 to measure" };
        if let Some(stale) = others.iter().find(is_stale) {
            let cause = match stale.setup.driver == setup.driver {
                true => "other kernels".into(),
                false => format!("another driver, {:?}", stale.setup.driver),
            };
            self.warn("stale", format!("ignoring stale entries, measured with {cause}{advice}"));
        } else if winners.is_empty() && !self.measures {
            self.warn("empty", format!("found no entries for {}{advice}", setup.adapter));
        }
        *lock(&self.winners) = winners;
        setup
    }

    /// Adds a winner to the file. If another process got there first, its winner stands and is
    /// returned, so that this run and the next agree.
    fn save(&self, setup: &Setup, key: &TuningKey<'_>, measured: usize) -> usize {
        let Some(path) = &self.path else { return measured };
        let mut winner = measured;
        let same = |entry: &Entry| entry.setup == *setup && entry.problem == key.problem;
        let saved = file::update(path, |entries| {
            let theirs = entries.iter().rfind(|entry| same(entry));
            winner = theirs.and_then(|entry| key.index_of(&entry.method)).unwrap_or(measured);
            entries.retain(|entry| !same(entry));
            let (problem, method) = (key.problem.into(), key.methods[winner].clone());
            entries.push(Entry { setup: setup.clone(), problem, method });
        });
        if let Err(error) = saved {
            self.warn("file", format!("not saved ({error}); use another path"));
        }
        winner
    }

    /// Warns of each `topic` once.
    fn warn(&self, topic: &'static str, message: String) {
        let first = lock(&self.warned).insert(topic);
        if let Some(path) = self.path.as_ref().filter(|_| first) {
            notice::warn(format_args!("tuning file {}: {message}", path.display()));
        }
    }
}

impl TuningKey<'_> {
    fn index_of(&self, method: &str) -> Option<usize> {
        self.methods.iter().position(|name| name == method)
    }
}

fn setup_of(adapter: &AdapterInfo, kernels: &[Kernel]) -> Setup {
    // Metal's driver has no version but the system's.
    let driver = Some(adapter.driver.clone()).filter(|driver| !driver.is_empty());
    let driver = driver.or_else(sysinfo::System::long_os_version).unwrap_or_default();
    // FNV-1a, since the standard hasher may differ between builds. So may line ends.
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    let names: String = kernels.iter().map(Kernel::to_string).collect();
    let texts = source::files_beside(kernels).flat_map(str::bytes);
    for byte in names.bytes().chain(texts).filter(|&byte| byte != b'\r') {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    }
    Setup {
        adapter: evenly_spaced(&adapter.to_string()),
        driver: evenly_spaced(&format!("{driver}; {}", adapter.shader_compiler)),
        kernels: format!("{hash:016x}"),
    }
}
