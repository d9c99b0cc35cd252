//! The table of times. Each row is printed at once, so a run that is cut short keeps its results.

/// The columns' titles and widths.
const COLUMNS: [(&str, usize); 7] = [
    ("Work", 43),
    ("Time", 9),
    ("Rate or count", 16),
    ("Rival", 26),
    ("Its time", 9),
    ("Ours", 15),
    ("Target on lavapipe", 30),
];

/// One piece of work and its time.
pub struct Row {
    work: String,
    seconds: f64,
    rate: String,
    rival: Option<(String, f64)>,
    verdicts: Vec<String>,
}

impl Row {
    pub fn new(work: impl Into<String>, seconds: f64) -> Self {
        Self { work: work.into(), seconds, rate: String::new(), rival: None, verdicts: Vec::new() }
    }

    /// Such as GFLOP/s, or a number of launches.
    pub fn rate(self, rate: String) -> Self {
        Self { rate, ..self }
    }

    /// What this work is compared with. The two must have taken turns.
    pub fn against(self, rival: impl Into<String>, seconds: f64) -> Self {
        Self { rival: Some((rival.into(), seconds)), ..self }
    }

    /// Adds a target, in words, and whether it is met.
    pub fn target(mut self, target: &str, is_met: bool) -> Self {
        self.verdicts.push(verdict(target, is_met));
        self
    }

    /// As [`Self::against`], with the target of at most `factor` times the rival's time.
    pub fn within(self, factor: f64, rival: &str, seconds: f64) -> Self {
        let is_met = self.seconds <= factor * seconds;
        self.against(rival, seconds).target(&format!("≤ {factor}× the time"), is_met)
    }
}

#[derive(Default)]
pub struct Table {
    has_heading: bool,
}

impl Table {
    pub fn print(&mut self, Row { work, seconds, rate, rival, verdicts }: Row) {
        if !std::mem::replace(&mut self.has_heading, true) {
            print_line(COLUMNS.map(|(title, _)| title.into()));
            print_line(COLUMNS.map(|(_, width)| "-".repeat(width)));
        }
        let [rival, theirs, ratio] = rival.map_or_else(Default::default, |(rival, theirs)| {
            let ratio = match theirs >= seconds {
                true => format!("{:.2}× as fast", theirs / seconds),
                false => format!("{:.2}× the time", seconds / theirs),
            };
            [rival, time(theirs), ratio]
        });
        print_line([work, time(seconds), rate, rival, theirs, ratio, verdicts.join("; ")]);
    }
}

fn print_line(cells: [String; 7]) {
    let [a, b, c, d, e, f, g] = COLUMNS.map(|(_, width)| width);
    let [work, ours, rate, rival, theirs, ratio, target] = cells;
    println!(
        "| {work:<a$} | {ours:>b$} | {rate:>c$} | {rival:<d$} | {theirs:>e$} | {ratio:>f$} | {target:<g$} |"
    );
}

pub fn verdict(target: &str, is_met: bool) -> String {
    format!("{target}: {}", if is_met { "met" } else { "missed" })
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.2} µs", 1e6 * seconds),
        ..1.0 => format!("{:.2} ms", 1e3 * seconds),
        _ => format!("{seconds:.2} s "),
    }
}

pub fn gigaflops(flops: u64, seconds: f64) -> String {
    format!("{:.1} GFLOP/s", flops as f64 / seconds / 1e9)
}

pub fn gigabytes(bytes: u64, seconds: f64) -> String {
    format!("{:.2} GB/s", bytes as f64 / seconds / 1e9)
}
