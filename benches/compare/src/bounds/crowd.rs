//! Many threads that stay alive, and work only when they are given a job.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::JoinHandle;

type Job = Box<dyn FnOnce() + Send>;

pub struct Crowd(Vec<(SyncSender<Job>, JoinHandle<()>)>);

impl Crowd {
    pub fn start(threads: u64) -> Self {
        let start = |_| {
            let (give, jobs) = mpsc::sync_channel::<Job>(1);
            let thread = std::thread::Builder::new().stack_size(256 << 10);
            (give, thread.spawn(move || jobs.into_iter().for_each(|job| job())).unwrap())
        };
        Self((0..threads).map(start).collect())
    }

    /// Starts a job on one of the threads. Its result comes through the receiver.
    pub fn give<T: Send + 'static>(
        &self,
        thread: u64,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Receiver<T> {
        let (answer, answered) = mpsc::sync_channel(1);
        self.0[thread as usize].0.send(Box::new(move || answer.send(job()).unwrap())).unwrap();
        answered
    }

    pub fn end(self) {
        for (give, thread) in self.0 {
            drop(give);
            thread.join().unwrap();
        }
    }
}
