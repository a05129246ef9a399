//! `gateway_classifier._native`. It converts arguments and answers, and decides nothing.

mod convert;
mod probes;
mod rules;
mod supervisor;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::probes::{
        Tmux, check_gateway, find_socket, gateway_status_file, heartbeat_file, read_mtime,
    };
    #[pymodule_export]
    use crate::rules::{
        classify_agents, classify_gateway, classify_heartbeat, classify_tmux_exit, resolve_socket,
        watcher_beat, watcher_tick,
    };
    #[pymodule_export]
    use crate::supervisor::{Cards, Supervisor};
}
