//! Gathers the entries of concurrent requests into one call to the origin.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use seawall_shared::limits::OPERATIONS_PER_BATCH;
use seawall_shared::problem::Problem;

use crate::platform::{Context, Signal, now_ms};

/// A batch leaves once nothing has joined it for a pause: 1 ms, and 1 ms more for this many entries in the last one.
const ENTRIES_PER_PAUSE_MS: usize = 8;
const LONGEST_PAUSE_MS: u64 = 10;
/// For how long the last batch's size says something about the load.
const LOAD_MEMORY_MS: u64 = 250;
/// A batch still open at this age has lost the request that was to send it.
const ABANDONED_MS: u64 = 1_000;
/// Lets the sender's own account of a failure arrive before the waiters give up.
const GRACE_MS: u64 = 250;

/// One answer per entry, in order, or why there are none.
pub type Answers<T> = Result<Vec<Result<T, Problem>>, Problem>;

pub fn no_answer() -> Problem {
    Problem::unavailable("the origin did not answer")
}

/// One kind of batch.
pub trait Job: 'static {
    type Entry;
    type Answer: Clone;
    /// With this many entries a batch leaves at once, and the next one fills while the origin works.
    const FULL: usize;
    /// The longest that a batch stays open while entries keep coming.
    const WINDOW_MS: u64;
    /// The longest from a batch's opening to its answers.
    const BUDGET_MS: u64;

    async fn send(&self, context: &Context, entries: Vec<Self::Entry>, until_ms: u64) -> Answers<Self::Answer>;
}

struct Batch<J: Job> {
    opened_ms: u64,
    entries: RefCell<Vec<J::Entry>>,
    full: Signal<()>,
    answers: Signal<Answers<J::Answer>>,
}

impl<J: Job> Batch<J> {
    fn size(&self) -> usize {
        self.entries.borrow().len()
    }
}

pub struct Batcher<J: Job> {
    job: J,
    open: RefCell<Option<Rc<Batch<J>>>>,
    last_size: Cell<usize>,
    last_sent_ms: Cell<u64>,
}

impl<J: Job> Batcher<J> {
    pub fn new(job: J) -> Rc<Self> {
        Rc::new(Self { job, open: RefCell::new(None), last_size: Cell::new(0), last_sent_ms: Cell::new(0) })
    }

    /// The entries travel together, in a call that starts after this one does.
    pub async fn submit(self: &Rc<Self>, context: &Context, entries: Vec<J::Entry>) -> Answers<J::Answer> {
        let batch = self.batch_with_room(context, entries.len());
        let places = batch.size()..batch.size() + entries.len();
        batch.entries.borrow_mut().extend(entries);
        if batch.size() >= J::FULL {
            self.close(&batch);
            batch.full.set(());
        }
        match batch.answers.wait(batch.opened_ms + J::BUDGET_MS + GRACE_MS).await {
            Some(Ok(answers)) => answers.get(places).map(<[_]>::to_vec).ok_or_else(no_answer),
            Some(Err(problem)) => Err(problem.clone()),
            None => Err(no_answer()),
        }
    }

    pub async fn submit_one(self: &Rc<Self>, context: &Context, entry: J::Entry) -> Result<J::Answer, Problem> {
        self.submit(context, vec![entry]).await?.pop().ok_or_else(no_answer)?
    }

    fn batch_with_room(self: &Rc<Self>, context: &Context, room: usize) -> Rc<Batch<J>> {
        let now_ms = now_ms();
        let mut open = self.open.borrow_mut();
        if let Some(batch) = open.as_ref()
            && batch.size() + room <= OPERATIONS_PER_BATCH
            && now_ms < batch.opened_ms + ABANDONED_MS
        {
            return Rc::clone(batch);
        }
        let (entries, full, answers) = Default::default();
        let batch = Rc::new(Batch { opened_ms: now_ms, entries, full, answers });
        context.spawn(|context| Rc::clone(self).fill_and_send(context, Rc::clone(&batch)));
        Rc::clone(open.insert(batch))
    }

    fn close(&self, batch: &Rc<Batch<J>>) {
        self.open.borrow_mut().take_if(|open| Rc::ptr_eq(open, batch));
    }

    async fn fill_and_send(self: Rc<Self>, context: Context, batch: Rc<Batch<J>>) {
        let busy = batch.opened_ms < self.last_sent_ms.get() + LOAD_MEMORY_MS;
        let load = if busy { self.last_size.get() } else { 0 };
        let pause_ms = (1 + (load / ENTRIES_PER_PAUSE_MS) as u64).min(LONGEST_PAUSE_MS).min(J::WINDOW_MS);
        loop {
            let size = batch.size();
            let is_full = batch.full.wait(now_ms() + pause_ms).await.is_some();
            if is_full || batch.size() == size || now_ms() + pause_ms > batch.opened_ms + J::WINDOW_MS {
                break;
            }
        }
        self.close(&batch);
        self.last_size.set(batch.size());
        self.last_sent_ms.set(now_ms());
        batch.answers.set(self.job.send(&context, batch.entries.take(), batch.opened_ms + J::BUDGET_MS).await);
    }
}
