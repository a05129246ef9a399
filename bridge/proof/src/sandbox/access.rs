//! The one credential: its secret, whether it is revoked, and the re-link claim on it.

use serde::{Deserialize, Serialize};

/// How a revoked credential is turned away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rejection {
    /// HTTP 401.
    Unauthorized,
    /// HTTP 403.
    Forbidden,
}

impl Rejection {
    /// Its HTTP status.
    pub fn status(self) -> u16 {
        match self {
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
        }
    }
}

/// Why an approval did nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApprovalError {
    /// Nothing waits for approval.
    #[error("no re-link claim is parked; a bridge makes one after its credential is revoked")]
    NoClaim,
    /// The parked claim has another code.
    #[error("the parked claim has another code")]
    WrongCode,
}

#[derive(Default)]
pub(super) struct Access {
    secret: String,
    revoked: Option<Rejection>,
    claims: Claims,
}

#[derive(Default)]
enum Claims {
    #[default]
    Welcome,
    Parked(String),
    Refused,
}

impl Access {
    pub fn new(secret: String) -> Self {
        Self {
            secret,
            ..Self::default()
        }
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    pub fn revoked(&self) -> Option<Rejection> {
        self.revoked
    }

    pub fn pending_code(&self) -> Option<&str> {
        match &self.claims {
            Claims::Parked(code) => Some(code),
            Claims::Welcome | Claims::Refused => None,
        }
    }

    pub fn rejection_of(&self, bearer: &str) -> Option<Rejection> {
        if bearer == self.secret {
            self.revoked
        } else {
            Some(Rejection::Unauthorized)
        }
    }

    pub fn revoke(&mut self, rejection: Rejection) {
        self.revoked = Some(rejection);
    }

    pub fn restore(&mut self) {
        self.revoked = None;
        self.claims = Claims::Welcome;
    }

    /// Parks a claim and gives its code, or refuses it with a status and a name.
    pub fn claim(
        &mut self,
        bearer: &str,
        fresh_code: String,
    ) -> Result<String, (u16, &'static str)> {
        match &self.claims {
            _ if bearer != self.secret => Err((403, "unknown_bearer")),
            _ if self.revoked.is_none() => Err((409, "not_revoked")),
            Claims::Refused => Err((403, "claim_refused")),
            Claims::Parked(code) => Ok(code.clone()),
            Claims::Welcome => {
                self.claims = Claims::Parked(fresh_code.clone());
                Ok(fresh_code)
            }
        }
    }

    /// With no code, approves whatever is parked.
    pub fn approve(&mut self, code: Option<&str>) -> Result<(), ApprovalError> {
        let parked = self.pending_code().ok_or(ApprovalError::NoClaim)?;
        if code.is_some_and(|code| code != parked) {
            return Err(ApprovalError::WrongCode);
        }
        self.restore();
        Ok(())
    }

    pub fn refuse(&mut self) {
        self.claims = Claims::Refused;
    }
}
