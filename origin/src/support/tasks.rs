//! Work in the background. The protocol starts every task here, so that a simulated origin can stop with all of its own.

use tokio::task::JoinSet;

/// Starts a task that ends by itself.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    #[cfg(test)]
    let task = super::simulation::on_this_host(task);
    tokio::spawn(task);
}

/// Dropping this stops every task in it. Each must therefore be safe to stop at any `await`, as it must be
/// anyway to survive a crash.
#[derive(Default)]
pub struct Tasks(JoinSet<()>);

impl Tasks {
    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        #[cfg(test)]
        let task = super::simulation::on_this_host(task);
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
