//! Background work that ends with its owner.

use tokio::task::JoinSet;

/// Dropping this stops every task in it. Each must therefore be safe to stop at any `await`, as it must be
/// anyway to survive a crash.
#[derive(Default)]
pub struct Tasks(JoinSet<()>);

impl Tasks {
    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(task);
    }

    /// Resolves if a task panics. A server that has lost its relay must not go on as if it had one.
    pub async fn panicked(&mut self) -> tokio::task::JoinError {
        loop {
            match self.0.join_next().await {
                Some(Err(error)) => return error,
                Some(Ok(())) => {}
                None => std::future::pending().await,
            }
        }
    }
}
