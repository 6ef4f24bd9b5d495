//! The operation that a task belongs to, and who may stop it.
//!
//! Both go with the task, so that no backend's method has to take them as an argument. Blocking work
//! gets them from [`Store::for_this_operation`](crate::Store::for_this_operation).

use retake_os::interrupt::{Interrupt, StopRequest};

tokio::task_local! {
    /// Has no requests of its own. It keeps one operation's guards apart from another's.
    static OPERATION: Interrupt;
    static STOP_REQUESTS: Vec<StopRequest>;
}

pub(crate) fn current() -> Option<Interrupt> {
    OPERATION.try_with(Clone::clone).ok()
}

pub(crate) fn stop_requests() -> Vec<StopRequest> {
    STOP_REQUESTS.try_with(Clone::clone).unwrap_or_default()
}

/// Whether the calling task's operation should stop. Work that has a store asks that instead.
pub fn is_stop_due() -> bool {
    current().unwrap_or_default().listening_to(stop_requests()).is_due()
}

/// Runs `work`, whose operations stop once `request` is made.
pub async fn stopped_by<F: Future>(request: StopRequest, work: F) -> F::Output {
    let mut requests = stop_requests();
    requests.push(request);
    STOP_REQUESTS.scope(requests, work).await
}

/// Makes `work` an operation, or part of the calling task's if that is one. It listens to the calling
/// task's requests, even if it is then spawned as a task of its own.
pub fn as_operation<F: Future>(work: F) -> impl Future<Output = F::Output> {
    STOP_REQUESTS.scope(stop_requests(), OPERATION.scope(current().unwrap_or_default(), work))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use retake_sandbox_core::{ErrorKind, Result};

    use super::*;
    use crate::Store;

    /// An operation in a task of its own, whose work is on the store's threads.
    async fn operate(store: &Arc<Store>, is_finishing: bool) -> Result<()> {
        let store = Arc::clone(store);
        let work = async move {
            let _guard = is_finishing.then(|| store.interrupt().defer());
            store.run(Store::check_interrupt).await
        };
        tokio::spawn(as_operation(work)).await.unwrap()
    }

    #[tokio::test]
    async fn a_request_stops_its_own_operation_and_no_later_one() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), Default::default()).unwrap();
        let request = StopRequest::default();
        request.make();
        let error = stopped_by(request.clone(), operate(&store, false)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
        stopped_by(request, operate(&store, true)).await.unwrap();
        operate(&store, false).await.unwrap();
    }

    #[tokio::test]
    async fn an_operation_that_is_finishing_does_not_shield_another() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), Default::default()).unwrap();
        let _finishing = as_operation(async { store.interrupt().defer() }).await;
        assert!(store.shut_down());
        assert_eq!(operate(&store, false).await.unwrap_err().kind(), ErrorKind::Interrupted);
    }
}
