//! The standard health service. It says what `/readyz` says.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::Semaphore;
use tonic::{Request, Response, Result, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::Health;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use crate::Context;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Watching needs no key, and each watcher costs the store a look a second.
static WATCHERS: Semaphore = Semaphore::const_new(256);

#[derive(Clone)]
pub struct Readiness(pub Arc<Context>);

impl Readiness {
    async fn of(&self, service: &str) -> HealthCheckResponse {
        let status = match service {
            "" | super::SERVICE if self.0.engine.check().await.is_ok() => ServingStatus::Serving,
            "" | super::SERVICE => ServingStatus::NotServing,
            _ => ServingStatus::ServiceUnknown,
        };
        HealthCheckResponse { status: status.into() }
    }
}

#[tonic::async_trait]
impl Health for Readiness {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>> {
        let health = self.of(&request.get_ref().service).await;
        if health.status() == ServingStatus::ServiceUnknown {
            return Err(Status::not_found("no such service; ask for tidings.v1.Tidings"));
        }
        Ok(Response::new(health))
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>> {
        let seat = WATCHERS
            .try_acquire()
            .map_err(|_| Status::resource_exhausted("too many watch; use Check"))?;
        let start = (self.clone(), request.into_inner().service, None);
        let changes = stream::unfold(start, |(readiness, service, last)| async move {
            loop {
                let health = readiness.of(&service).await;
                if last != Some(health) {
                    return Some((Ok(health), (readiness, service, Some(health))));
                }
                tokio::time::sleep(WATCH_INTERVAL).await;
            }
        });
        let changes = changes.take_until(self.0.stopping.clone().cancelled_owned());
        Ok(Response::new(changes.inspect(move |_| _ = &seat).boxed()))
    }
}
