//! `/healthz`, `/readyz` and `/metrics`. No answer waits for a disk.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use gateway_classifier::gateway::Verdict;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::{Health, metrics};
use crate::daemon::Observer;

/// Clients that connect and say nothing must not use up the descriptors that tasks need.
const CONNECTIONS: usize = 64;
const CONNECTION_LIFE: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Answers one request a connection, for ever.
pub async fn serve(listener: TcpListener, observer: Observer) {
    let (places, routes) = (
        Arc::new(Semaphore::new(CONNECTIONS)),
        Arc::new(Routes { observer }),
    );
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let routes = routes.clone();
        let service = service_fn(move |request| {
            let (routes, (head, _)) = (routes.clone(), request.into_parts());
            async move { Ok::<_, Infallible>(routes.answer(&head.method, head.uri.path())) }
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            let _ = tokio::time::timeout(CONNECTION_LIFE, connection).await;
            drop(place);
        });
    }
}

struct Routes {
    observer: Observer,
}

impl Routes {
    fn answer(&self, method: &Method, path: &str) -> Response<String> {
        if ![Method::GET, Method::HEAD].contains(method) {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "use GET");
            response
                .headers_mut()
                .insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        let Some(health) = Health::of(&self.observer) else {
            return plain(StatusCode::SERVICE_UNAVAILABLE, "starting");
        };
        match path {
            "/healthz" => healthz(&health),
            "/readyz" => readyz(&health),
            "/metrics" => reply(
                StatusCode::OK,
                metrics::CONTENT_TYPE,
                metrics::render(&health, &self.observer),
            ),
            _ => plain(
                StatusCode::NOT_FOUND,
                "there are /healthz, /readyz and /metrics",
            ),
        }
    }
}

fn healthz(health: &Health) -> Response<String> {
    if health.is_turning() {
        plain(StatusCode::OK, "ok")
    } else {
        plain(StatusCode::SERVICE_UNAVAILABLE, "stuck")
    }
}

fn readyz(Health { status, assessment }: &Health) -> Response<String> {
    let code = if assessment.verdict == Verdict::Alive {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    let body = json!({
        "verdict": assessment.verdict,
        "reason": assessment.reason,
        "action": assessment.action,
        "cause": status.cause,
        "conditions": assessment.conditions,
    });
    reply(code, "application/json", format!("{body}\n"))
}

fn plain(code: StatusCode, line: &str) -> Response<String> {
    reply(code, "text/plain", format!("{line}\n"))
}

fn reply(code: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = code;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use gateway_status::Status;

    use super::*;

    #[test]
    fn a_loop_that_stops_renewing_its_record_fails_both_probes() {
        let mut status = Status::default();
        (status.connected, status.ts, status.last_ok_ts) = (true, 1000, Some(1000));
        let codes = |now| {
            let health = Health::at(status.clone(), now);
            (
                healthz(&health).status().as_u16(),
                readyz(&health).status().as_u16(),
            )
        };
        assert_eq!([codes(1090.0), codes(1091.0)], [(200, 200), (503, 503)]);
    }
}
