//! The table of ratios that ends a run.

use std::fmt;

/// What a ratio should be.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtLeast(f64),
    AtMost(f64),
}

/// One comparison of two times from the same interleaved run, in seconds.
pub struct Row {
    pub work: String,
    pub ours: f64,
    /// Our GFLOP/s or GB/s.
    pub rate: String,
    pub against: String,
    pub theirs: f64,
    pub target: Target,
}

#[derive(Default)]
pub struct Ratios(Vec<Row>);

pub fn gigaflops(flops: u64, seconds: f64) -> String {
    format!("{:.1} GFLOP/s", flops as f64 / seconds / 1e9)
}

pub fn gigabytes(bytes: u64, seconds: f64) -> String {
    format!("{:.2} GB/s", bytes as f64 / seconds / 1e9)
}

impl Ratios {
    /// Also shows the row at once, so that a run that is cut short has said what it knew.
    pub fn push(&mut self, row: Row) {
        eprintln!("{row}");
        self.0.push(row);
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = |met: bool| if met { "met" } else { "MISSED" };
        let speed = self.theirs / self.ours;
        let (ratio, target) = match self.target {
            Target::None => (format!("{speed:.2}× as fast"), String::new()),
            Target::AtLeast(least) => {
                (format!("{speed:.2}× as fast"), format!("≥ {least}: {}", verdict(speed >= least)))
            }
            Target::AtMost(most) => (
                format!("{:.2}× the time", 1.0 / speed),
                format!("≤ {most}: {}", verdict(1.0 / speed <= most)),
            ),
        };
        let (ours, theirs) = (1e3 * self.ours, 1e3 * self.theirs);
        write!(
            f,
            "| {:<34} | {ours:>9.3} | {:>15} | {:<26} | {theirs:>9.3} | {ratio:>15} | {target:<13} |",
            self.work, self.rate, self.against
        )
    }
}

impl fmt::Display for Ratios {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        let columns = [
            ("Work", 34),
            ("ms", 9),
            ("Rate", 15),
            ("Against", 26),
            ("ms", 9),
            ("Ratio", 15),
            ("Target", 13),
        ];
        writeln!(
            f,
            "\n| {} |",
            columns.map(|(name, width)| format!("{name:<width$}")).join(" | ")
        )?;
        writeln!(f, "|-{}-|", columns.map(|(_, width)| "-".repeat(width)).join("-|-"))?;
        self.0.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}
