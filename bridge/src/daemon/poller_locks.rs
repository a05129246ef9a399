//! Being the one poller: of this workspace, and of this credential.

use gateway_status::WriterLock;
use secrecy::SecretString;

use crate::config::Settings;
use crate::os::threads::Shared;
use crate::workspace::Workspace;
use crate::workspace::lease::Lease;
use crate::workspace::locks::{CredentialLock, LockError, StatusLock};

/// The locks that this process holds. Every method blocks.
pub struct PollerLocks {
    status: Shared<Option<StatusLock>>,
    lease: Option<Lease>,
    credential: Shared<Option<CredentialLock>>,
}

impl PollerLocks {
    /// The workspace's locks. [`Self::move_to`] adds the credential's.
    pub fn take(settings: &Settings, now: f64) -> Result<Self, LockError> {
        if !settings.exclusive {
            return Ok(Self {
                status: Shared::new(StatusLock::acquire(&settings.workspace).ok()),
                lease: None,
                credential: Shared::default(),
            });
        }
        Self::of_workspace(&settings.workspace, settings.host_label.clone(), now)
    }

    /// The right to write the workspace's status file. `label` names this machine in place of its host name.
    pub fn of_workspace(
        workspace: &Workspace,
        label: Option<String>,
        now: f64,
    ) -> Result<Self, LockError> {
        let status = StatusLock::acquire(workspace)?;
        let lease = Lease::acquire(label, workspace, Some(status.name.clone()), now)?;
        Ok(Self {
            status: Shared::new(Some(status)),
            lease: Some(lease),
            credential: Shared::default(),
        })
    }

    pub fn writer_lock(&self) -> Option<WriterLock> {
        Some(self.status.lock().as_ref()?.name.clone())
    }

    /// The same, taken anew if someone has removed its file. Without one, no reader could tell a crash from sleep.
    pub fn restore_writer_lock(&self, workspace: &Workspace) -> Option<WriterLock> {
        let mut status = self.status.lock();
        let lock = status.as_mut()?;
        if !lock.is_in_place()
            && let Ok(new) = StatusLock::acquire(workspace)
        {
            *lock = new;
        }
        Some(lock.name.clone())
    }

    /// Becomes the poller for another secret. The error names the process that already is.
    pub fn move_to(&self, settings: &Settings, secret: &SecretString) -> Result<(), String> {
        if !settings.exclusive {
            return Ok(());
        }
        *self.credential.lock() =
            match CredentialLock::acquire(&settings.credential.url, secret, &settings.workspace) {
                Ok(lock) => Some(lock),
                Err(LockError::Held(holder)) => return Err(holder),
                Err(LockError::Io(error)) => {
                    tracing::warn!(
                        "cannot tell whether another workspace polls with this token: {error}"
                    );
                    None
                }
            };
        Ok(())
    }

    /// Keeps the locks fresh.
    pub fn renew(&self, now: f64) -> Result<(), LockError> {
        self.credential
            .lock()
            .iter()
            .for_each(CredentialLock::touch);
        self.lease.as_ref().map_or(Ok(()), |lease| lease.renew(now))
    }

    pub fn release(&self) {
        self.credential.lock().take();
        if let Some(Err(error)) = self.lease.as_ref().map(Lease::release) {
            tracing::warn!("cannot remove the lock record: {error}");
        }
    }
}
