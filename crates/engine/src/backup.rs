//! A copy of the whole store as of one moment, while it is served.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tidings_store::transfer;
use tokio::sync::mpsc;

use crate::{Engine, Error, Result};

impl Engine {
    /// The bytes of a file that an import takes. It holds all that was answered before this call.
    ///
    /// One runs at a time. Read it without delay: the store keeps what it replaces until the end.
    pub fn backup(&self) -> Result<mpsc::Receiver<io::Result<Vec<u8>>>> {
        let turn =
            self.shared.backups.clone().try_acquire_owned().map_err(|_| Error::BackupRunning)?;
        let ((sender, receiver), store) = (mpsc::channel(2), self.shared.store.clone());
        tokio::task::spawn_blocking(move || {
            let mut pipe = Pipe(sender);
            // Whatever happens, the bytes must not end as those of a whole backup do.
            let outcome = catch_unwind(AssertUnwindSafe(|| transfer::back_up(&*store, &mut pipe)));
            let outcome = outcome.unwrap_or_else(|_| Err(io::Error::other(Error::Fault).into()));
            drop(turn);
            if let Err(error) = outcome {
                tracing::warn!(%error, "a backup ended early");
                let _ = pipe.0.blocking_send(Err(io::Error::other(error)));
            }
        });
        Ok(receiver)
    }
}

struct Pipe(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
