//! One row of the table: the same work done by retake and by its peers, in turn.

use anyhow::{Context, Result};

use super::shell::{Shell, Usage};

pub(super) struct Race {
    pub(super) work: &'static str,
    pub(super) rounds: usize,
    /// Runs before the first round, and is not timed.
    pub(super) prepare: &'static str,
    /// Runs before each round, and is not timed.
    pub(super) before: &'static str,
    pub(super) retake: &'static str,
    /// The first is the one that the target is about. The others run if they are installed.
    pub(super) peers: &'static [Peer],
    /// Runs after the last round, and fails if retake's result is wrong.
    pub(super) check: &'static str,
    /// The ratio to stay under.
    pub(super) target: &'static str,
    pub(super) measure: Measure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    /// How long the scripts take.
    Time,
    /// They print a number of bytes.
    Size,
    /// They print how long the part that matters took.
    PrintedSeconds,
}

/// The defaults of a race.
pub(super) const RACE: Race = Race {
    work: "",
    rounds: 3,
    prepare: "",
    before: "",
    retake: "",
    peers: &[],
    check: "",
    target: "",
    measure: Measure::Time,
};

pub(super) struct Peer {
    /// It starts with the name of the program that the script needs.
    name: &'static str,
    script: &'static str,
}

impl Peer {
    pub(super) const fn new(name: &'static str, script: &'static str) -> Self {
        Self { name, script }
    }

    fn program(&self) -> &'static str {
        self.name.split([' ', ',']).next().unwrap_or_default()
    }
}

/// What one script measured in one round.
#[derive(Clone, Copy)]
struct Sample {
    /// Seconds, or bytes in a race of sizes.
    figure: f64,
    cpu_seconds: f64,
}

struct PeerSamples {
    peer: &'static Peer,
    samples: Vec<Sample>,
}

impl Race {
    /// Runs every round, and prints the row.
    pub(super) fn run(&self, shell: &Shell) -> Result<()> {
        let mut peers = Vec::new();
        for (index, peer) in self.peers.iter().enumerate() {
            if index == 0 || shell.has(peer.program()) {
                peers.push(PeerSamples { peer, samples: Vec::new() });
            }
        }
        let mut ours = Vec::new();
        let mut peak_kilobytes = 0;

        shell.run(self.prepare)?;
        for _ in 0..self.rounds {
            shell.run(self.before)?;
            for PeerSamples { peer, samples } in &mut peers {
                samples.push(self.sample(&shell.run(peer.script)?)?);
            }
            let usage = shell.run(self.retake)?;
            ours.push(self.sample(&usage)?);
            peak_kilobytes = peak_kilobytes.max(usage.peak_kilobytes);
        }
        shell.run(self.check).with_context(|| format!("{}: the result is wrong", self.work))?;
        println!("{}", self.row(&ours, &peers, peak_kilobytes));
        Ok(())
    }

    fn sample(&self, usage: &Usage) -> Result<Sample> {
        let figure = match self.measure {
            Measure::Time => usage.seconds,
            Measure::Size | Measure::PrintedSeconds => usage.output.trim().parse()?,
        };
        Ok(Sample { figure, cpu_seconds: usage.cpu_seconds })
    }

    fn row(&self, ours: &[Sample], peers: &[PeerSamples], peak_kilobytes: i64) -> String {
        let Self { work, target, .. } = self;
        let ours = median(ours);
        let ratio = ours.figure / median(&peers[0].samples).figure;
        let theirs: Vec<String> = peers
            .iter()
            .map(|theirs| format!("{}: {}", theirs.peer.name, self.show(median(&theirs.samples))))
            .collect();
        let memory = if self.measure == Measure::Time {
            format!("{} MB", peak_kilobytes / 1000)
        } else {
            String::new()
        };
        let ours = self.show(ours);
        format!("| {work} | {ours} | {} | {ratio:.3} | {target} | {memory} |", theirs.join("; "))
    }

    fn show(&self, Sample { figure, cpu_seconds }: Sample) -> String {
        if self.measure == Measure::Size && figure < 1e6 {
            format!("{figure:.0} B")
        } else if self.measure == Measure::Size {
            format!("{:.0} MB", figure / 1e6)
        } else if self.measure == Measure::PrintedSeconds && figure < 0.1 {
            format!("{:.1} ms", figure * 1e3)
        } else if self.measure == Measure::PrintedSeconds {
            format!("{figure:.2} s")
        } else if figure < 0.1 {
            format!("{:.1} ms (CPU {:.1})", figure * 1e3, cpu_seconds * 1e3)
        } else {
            format!("{figure:.2} s (CPU {cpu_seconds:.2})")
        }
    }
}

/// The sample whose figure is the median.
fn median(samples: &[Sample]) -> Sample {
    let mut sorted = samples.to_vec();
    sorted.sort_by(|a, b| a.figure.total_cmp(&b.figure));
    sorted[sorted.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::{Measure, Peer, PeerSamples, RACE, Race, Sample};

    const GIT: Peer = Peer::new("git status", "");

    fn samples(figures: &[f64]) -> Vec<Sample> {
        figures.iter().map(|&figure| Sample { figure, cpu_seconds: figure * 2.0 }).collect()
    }

    #[test]
    fn a_row_compares_the_medians() {
        let race = Race { work: "Work", target: "0.5", ..RACE };
        let peers = [PeerSamples { peer: &GIT, samples: samples(&[9.0, 0.1, 0.2]) }];
        assert_eq!(
            race.row(&samples(&[0.05, 0.09, 0.01]), &peers, 12_000),
            "| Work | 50.0 ms (CPU 100.0) | git status: 0.20 s (CPU 0.40) | 0.250 | 0.5 | 12 MB |"
        );
    }

    #[test]
    fn a_row_of_sizes_has_no_times_or_memory() {
        let race = Race { work: "Size", target: "1", measure: Measure::Size, ..RACE };
        let peers = [PeerSamples { peer: &GIT, samples: samples(&[2e6]) }];
        assert_eq!(
            race.row(&samples(&[5e5]), &peers, 12_000),
            "| Size | 500000 B | git status: 2 MB | 0.250 | 1 |  |"
        );
    }
}
