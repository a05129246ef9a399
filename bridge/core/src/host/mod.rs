//! What only sutando needs: its lanes and other channels, its activity file, and its checks of rooms.

mod activity;
mod lanes;
mod other_channels;
mod room_check_files;
mod room_checks;

pub(crate) use self::activity::OwnerActivity;
pub use self::lanes::{CHANNELS, Host, primary_lane};
pub(crate) use self::other_channels::OtherChannels;
pub use self::room_check_files::{
    LIFETIME, MOST_AT_ONCE, Membership, REQUEST_ENDING, REQUEST_LIMIT, RoomCheck, RoomCheckReport,
    VERDICT_ENDING, Verdict,
};
pub(crate) use self::room_checks::RoomChecks;
