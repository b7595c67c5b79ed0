//! Stands in for the model where a frontend opens before there is one.

use std::sync::Arc;

use clat_protocol::{Failure, FailureCode, ModelInfo, Profile};
use clat_provider::{Model, Reply, Request, Sink};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};

use crate::{ModelBook, ProfileError};

struct Unset(ModelInfo);

/// It has no id, and refuses every request.
pub fn no_model() -> Arc<dyn Model> {
    Arc::new(Unset(ModelInfo { max_images: usize::MAX, ..ModelInfo::default() }))
}

impl ModelBook {
    /// With no model set up, [`no_model`].
    pub fn route_or_unset(&self, choice: Option<&str>) -> Result<Arc<dyn Model>, ProfileError> {
        match self.route(choice, Profile::default()) {
            Ok(route) => Ok(Arc::new(route)),
            Err(
                ProfileError::NoModel
                | ProfileError::NoActiveProfile { .. }
                | ProfileError::NoKey { .. }
                | ProfileError::NoLogin(_),
            ) if choice.is_none() => Ok(no_model()),
            Err(error) => Err(error),
        }
    }
}

impl Model for Unset {
    fn info(&self) -> &ModelInfo {
        &self.0
    }

    fn stream<'a>(&'a self, _: &'a Request, _: Sink<'a>) -> BoxFuture<'a, Result<Reply, Failure>> {
        ready(Err(Failure::new(FailureCode::InvalidRequest, ProfileError::ModelUnset.to_string())))
            .boxed()
    }
}
