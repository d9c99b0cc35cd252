//! The text of a tuning file: a header line, then one JSON object for each winner, oldest first.

use serde_json::Value;

const FORMAT: &str = "inbounds-tuning";
const VERSION: u64 = 1;

/// The largest file that is read or written.
pub(super) const MAX_BYTES: usize = 4 << 20;

/// What a winner was measured on. It counts only where all of this is the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Setup {
    pub adapter: String,
    pub driver: String,
    pub kernels: String,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub setup: Setup,
    pub problem: String,
    pub method: String,
}

#[derive(Default)]
pub(super) struct Contents {
    pub entries: Vec<Entry>,
    /// The numbers of the lines that are not entries.
    pub damaged: Vec<usize>,
}

/// Names are compared in this form, so that stray or non-breaking spaces do not matter.
pub(super) fn evenly_spaced(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let object: Value = serde_json::from_str(line).ok()?;
        let field = |name: &str| object[name].as_str().map(evenly_spaced);
        let (adapter, driver, kernels) = (field("adapter")?, field("driver")?, field("kernels")?);
        let setup = Setup { adapter, driver, kernels };
        Some(Self { setup, problem: field("problem")?, method: field("method")? })
    }

    fn line(&self) -> String {
        let Self { setup: Setup { adapter, driver, kernels }, problem, method } = self;
        let fields = [
            ("problem", problem),
            ("method", method),
            ("adapter", adapter),
            ("driver", driver),
            ("kernels", kernels),
        ];
        let fields = fields.map(|(name, text)| format!("\"{name}\": {}", Value::from(&**text)));
        format!("{{{}}}\n", fields.join(", "))
    }
}

/// The error says why this is not a file that may be used or replaced. A blank one may.
pub(super) fn parse(bytes: &[u8]) -> Result<Contents, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it is over {} MiB, the limit for a tuning file", MAX_BYTES >> 20));
    }
    // PowerShell writes UTF-16, which its byte order mark tells.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    let mut contents = Contents::default();
    let Some((_, header)) = lines.next() else { return Ok(contents) };
    let header: Value = serde_json::from_str(header).unwrap_or_default();
    match header["version"].as_u64().filter(|_| header["format"] == FORMAT) {
        Some(VERSION) => {}
        Some(other) => {
            return Err(format!("it has version {other}, and this release reads {VERSION}"));
        }
        None => return Err("it is not a tuning file, or its first line is damaged".into()),
    }
    for (number, line) in lines {
        match Entry::parse(line) {
            Some(entry) => contents.entries.push(entry),
            None => contents.damaged.push(number),
        }
    }
    Ok(contents)
}

/// The file that holds as many of the newest `entries` as fit.
pub(super) fn print(entries: &[Entry]) -> String {
    let header = format!("{{\"format\": \"{FORMAT}\", \"version\": {VERSION}}}\n");
    // Half the limit, less a margin, so that the file still fits as UTF-16 with CRLF.
    let mut room = MAX_BYTES / 2 - MAX_BYTES / 32;
    let fitting = |line: String| {
        room = room.checked_sub(line.len())?;
        Some(line)
    };
    let lines: Vec<_> = entries.iter().rev().map(Entry::line).map_while(fitting).collect();
    std::iter::once(header).chain(lines.into_iter().rev()).collect()
}
