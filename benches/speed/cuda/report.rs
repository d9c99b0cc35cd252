//! Times each row's workloads and prints it at once, so that a crash keeps the rows before it.

use anyhow::{Result, ensure};
use testkit::cuda::driver::Device;

use super::search::{Search, workload};
use crate::timing::{Workload, interleaved};

const WORK_WIDTH: usize = 38;
const CELL_WIDTH: usize = 17;

#[derive(Default)]
pub struct Report {
    columns: Vec<&'static str>,
    /// Each column's ratios.
    ratios: Vec<Vec<f64>>,
    notes: Vec<String>,
    failures: usize,
}

fn line(work: &str, cells: impl IntoIterator<Item = String>) -> String {
    let cells: Vec<_> = cells.into_iter().map(|cell| format!("{cell:>CELL_WIDTH$}")).collect();
    format!("| {work:<WORK_WIDTH$} | {} |", cells.join(" | "))
}

fn print_line(work: &str, cells: impl IntoIterator<Item = String>) {
    println!("{}", line(work, cells));
}

impl Report {
    /// Starts a table of `subject` against each of `columns`.
    pub fn start(&mut self, subject: &str, columns: &[&'static str]) {
        (self.columns, self.ratios) = (columns.into(), vec![Vec::new(); columns.len()]);
        println!("\nMilliseconds. In brackets, how many times as fast \"{subject}\" is.\n");
        print_line("Work", [subject].iter().chain(columns).map(ToString::to_string));
        print_line(&"-".repeat(WORK_WIDTH), vec!["-".repeat(CELL_WIDTH); 1 + columns.len()]);
    }

    /// Prints a row that could not be measured at all.
    pub fn fail(&mut self, work: &str, error: &anyhow::Error) {
        let cells = vec!["failed".to_owned(); 1 + self.columns.len()];
        self.print_row(work, cells, &[format!("{error:#}")]);
    }

    /// Takes a search for each column.
    pub fn row(
        &mut self,
        device: &Device,
        work: &str,
        subject: Workload<'_>,
        searches: Vec<Search<'_, '_>>,
    ) -> Result<()> {
        let mut entries = Vec::new();
        let (mut winners, mut failures) = (Vec::new(), Vec::new());
        for (search, column) in searches.into_iter().zip(self.columns.clone()) {
            entries.push(match search.finish() {
                Ok((entry, dropped)) => {
                    winners.push(format!("{column} {} ({:.0e})", entry.label, entry.error));
                    self.notes.extend(
                        dropped.iter().map(|why| format!("{work}, {column}: dropped {why}")),
                    );
                    Some(entry)
                }
                Err(error) => {
                    failures.push(format!("{column}: {error:#}"));
                    None
                }
            });
        }
        let baselines = entries.iter().flatten().map(|entry| workload(device, &*entry.work));
        let times = interleaved(&mut [subject].into_iter().chain(baselines).collect::<Vec<_>>())?;
        let (ours, mut theirs) = (times[0], times[1..].iter());
        let mut cells = vec![format!("{:.4}", 1e3 * ours)];
        for (entry, ratios) in entries.iter().zip(&mut self.ratios) {
            cells.push(match entry.as_ref().and_then(|_| theirs.next()) {
                Some(seconds) => {
                    ratios.push(seconds / ours);
                    format!("{:.4} ({:.2}×)", 1e3 * seconds, seconds / ours)
                }
                None => "failed".into(),
            });
        }
        self.print_row(work, cells, &failures);
        self.notes.push(format!("{work}: {}", winners.join("; ")));
        Ok(())
    }

    /// The reasons for its `failures` follow the row, since a crash may come before the notes.
    fn print_row(&mut self, work: &str, cells: Vec<String>, failures: &[String]) {
        self.failures += failures.len();
        let reasons: String = failures.iter().map(|why| format!(" FAILED: {why}.")).collect();
        println!("{}{reasons}", line(work, cells));
    }

    /// Ends a table with its means and notes.
    pub fn end(&mut self) {
        let mean = |ratios: &Vec<f64>| match ratios.len() {
            0 => String::new(),
            count => {
                let logs: f64 = ratios.iter().map(|ratio| ratio.ln()).sum();
                format!("({:.2}×)", (logs / count as f64).exp())
            }
        };
        print_line(
            "Geometric mean",
            [String::new()].into_iter().chain(self.ratios.iter().map(mean)),
        );
        if !self.notes.is_empty() {
            println!("\nEach column's fastest choice, and its difference from WGSL's result:\n");
        }
        self.notes.drain(..).for_each(|note| println!("- {note}"));
    }

    pub fn outcome(self) -> Result<()> {
        ensure!(self.failures == 0, "{} comparisons with CUDA failed; see above", self.failures);
        Ok(())
    }
}
