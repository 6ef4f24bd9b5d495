//! Every operation is made to fail, and killed, at one step after another, and has system calls
//! fail. The next command must then find all resources in the old state, or all in the new.
//!
//! By default a sample of the steps is tried. With `RETAKE_TORTURE` set, all are, and so are kills
//! at random times; the counts are appended to the file that it names.

mod meddling;
mod obstacles;
mod operations;
mod scene;

use std::{
    env, fs,
    io::Write,
    process::Stdio,
    time::{Duration, Instant},
};

use libtest_mimic::Trial;
use operations::{OPERATIONS, Operation};
use proptest::{prelude::Rng, test_runner::TestRunner};
use scene::{Scene, Size};

use crate::support::{Output, failing, seeded, test};

/// The system calls that a failing disk would refuse.
const DISK_CALLS: &str = "openat,statx,getdents64,pread64,pwrite64,copy_file_range,ftruncate,fallocate,\
    fsync,fdatasync,syncfs,flock,mkdir,mkdirat,rename,renameat,renameat2,unlink,unlinkat,symlinkat,\
    fchmod,utimensat";

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for size in Size::ALL.iter().copied() {
        for operation in
            OPERATIONS.iter().filter(|operation| size == Size::Files || operation.is_for_all)
        {
            let is_sampled = size.samples(operation.name);
            let own = (size == Size::Files).then_some("calls");
            for mode in ["kill", "fail", "random"].into_iter().chain(own) {
                let name = format!("torture::{size:?}::{}::{mode}", operation.name).to_lowercase();
                // A sample of a larger scene is costly, and failing takes the paths that killing does.
                if is_thorough() || size == Size::Files || (mode == "kill" && is_sampled) {
                    tests.push(test(&name.clone(), move || {
                        Round::new(name, size, operation).play(mode)
                    }));
                }
            }
        }
    }
    tests.extend(meddling::tests().into_iter().chain(obstacles::tests()));
    tests
}

fn is_thorough() -> bool {
    env::var_os("RETAKE_TORTURE").is_some()
}

fn has_met_fault(output: &Output) -> bool {
    output.stderr.contains("fault point ")
}

struct Round {
    name: String,
    scene: Scene,
    operation: &'static Operation,
    /// What is seen before the operation, and after it.
    states: [String; 2],
    duration: Duration,
    random: TestRunner,
    /// How many runs ended in each of those states, and how many recoveries met a fault.
    counts: [u32; 3],
}

impl Round {
    fn new(name: String, size: Size, operation: &'static Operation) -> Self {
        let scene = Scene::new(size, operation.set_up);
        let (before, start) = (scene.observe(), Instant::now());
        scene.sh(operation.command);
        let (duration, after) = (start.elapsed(), scene.observe());
        assert_eq!(before == after, operation.keeps_state, "{before}");
        scene.sh(operation.again);
        assert_eq!(scene.observe(), before);
        // Looking into a layer takes a command, whose checkpoint leaves nothing to save.
        if size == Size::Captured && operation.keeps_state {
            scene.sh(operation.again);
        }
        let random = TestRunner::new(seeded(&name, 1));
        Self { name, scene, operation, states: [before, after], duration, random, counts: [0; 3] }
    }

    fn play(mut self, mode: &str) {
        match mode {
            "random" => self.kill_at_random(),
            "calls" => self.fail_calls(),
            _ => self.sweep(mode),
        }
        assert!(self.counts[0] + self.counts[1] > 0);
        if let Some(path) = env::var_os("RETAKE_TORTURE") {
            let (mut file, [old, new, recoveries]) =
                (fs::File::options().append(true).open(path).unwrap(), self.counts);
            file.write_all(format!("{} {old} {new} {recoveries}\n", self.name).as_bytes()).unwrap();
        }
    }

    fn pick(&mut self, below: u32) -> u32 {
        self.random.rng().next_u32() % below
    }

    fn sweep(&mut self, action: &str) {
        let stride = if is_thorough() { 1 } else { self.scene.size.stride() };
        for step in (1 + self.pick(stride.min(2))..).step_by(stride as usize) {
            let output = self
                .scene
                .run(&format!("export RETAKE_FAULT={action}:{step}; {}", self.operation.command));
            if !has_met_fault(&output) {
                output.exits(0);
                return assert_eq!(self.scene.observe(), self.states[1]);
            }
            let is_new = self.recover_and_check(action, &output.to_string());
            let claims_new = output.code == Some(0) || output.stderr.contains("stands");
            assert!(
                self.operation.keeps_state || action == "kill" || is_new == claims_new,
                "a false report: {output}"
            );
        }
    }

    fn kill_at_random(&mut self) {
        let kills = if is_thorough() { self.scene.size.random_kills() } else { 2 };
        while self.counts[0] + self.counts[1] < kills {
            let delay = self.duration.mul_f64(f64::from(self.pick(1000)) / 1000.0);
            let mut command = self.scene.command(self.operation.command);
            let mut process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            std::thread::sleep(delay);
            process.kill().unwrap();
            match process.wait().unwrap().code() {
                None => drop(self.recover_and_check("kill", &format!("a kill after {delay:?}"))),
                code => {
                    assert_eq!((code, self.scene.observe()), (Some(0), self.states[1].clone()));
                    self.duration = self.duration.mul_f64(0.9);
                    self.scene.sh(self.operation.again);
                }
            }
        }
    }

    /// Each run has one kind of call fail, at a random one of the times that a thread makes it.
    fn fail_calls(&mut self) {
        let operation = self.operation;
        let traced = |calls: &str, time: u32| {
            let strace = failing(calls, &format!("EIO:when={time}"));
            operation.command.replace("exec ", &format!("exec {strace} "))
        };
        self.scene.sh(&traced(DISK_CALLS, u16::MAX.into()));
        let counts = self.scene.sh(
            r"sed -n 's/(.*//p' $ROOT/trace | grep -v '<' | sort | uniq -c | sort -rn | awk '!seen[$3]++ { print $3, $1 }' | sort",
        );
        let counts: Vec<_> = counts.lines().map(|line| line.split_once(' ').unwrap()).collect();
        self.scene.sh(operation.again);
        for _ in 0..if is_thorough() { 40 } else { 2 } {
            let (call, count) = counts[self.pick(counts.len() as u32) as usize];
            let time = 1 + self.pick(count.parse().unwrap());
            let output = self.scene.run(&traced(call, time));
            let event = format!("{output}{}", self.scene.sh("grep INJECTED $ROOT/trace || true"));
            assert!(!output.stderr.contains("panicked") && output.code.is_some(), "{event}");
            let is_new = self.recover_and_check("fail", &event);
            let is_false = if is_new {
                output.stderr.contains("changed nothing")
            } else {
                output.code == Some(0)
            };
            assert!(operation.keeps_state || !is_false, "a false report: {event}");
        }
    }

    /// Says whether the operation stands, and gets ready for the next.
    fn recover_and_check(&mut self, action: &str, event: &str) -> bool {
        let edit = format!("edit{}", self.pick(u32::MAX));
        self.scene.edit(self.operation.side, &edit);
        let is_swept = is_thorough() && self.scene.size == Size::Files;
        let (first, mut history) = (if is_swept { 1 } else { 1 + self.pick(12) }, event.to_owned());
        for step in (first..).take(if is_swept { usize::MAX } else { 1 }) {
            let output = self
                .scene
                .run(&format!("RETAKE_FAULT={action}:{step} retake plan show p >/dev/null"));
            history += &output.stderr;
            if !has_met_fault(&output) {
                break;
            }
            self.counts[2] += 1;
        }
        let found = self.scene.observe();
        let is_new = found != self.states[0];
        let strange: Vec<_> = found
            .lines()
            .filter(|line| !self.states.iter().any(|state| state.contains(line)))
            .collect();
        assert!(
            found == self.states[usize::from(is_new)],
            "{strange:?} after {history}\nfound {found}\nnot {:#?}",
            self.states
        );
        assert_eq!(
            self.scene.find_edit(self.operation.side, &edit),
            format!("{edit}\n{edit}"),
            "after {history}"
        );
        self.counts[usize::from(is_new)] += 1;
        if is_new || self.operation.keeps_state {
            self.scene.sh(self.operation.again);
        }
        is_new
    }
}
