//! What the model is sent, and how it is made to fit.
//!
//! An [`Offer`] is a request's instructions and tools. A [`Plan`] adds the history's projection,
//! with its tokens by part. A [`ModelClient`] sends it and charges for it, and what a server's
//! refusals teach is kept in [`Lessons`].

mod client;
mod estimate;
mod layers;
mod lessons;
mod offer;
mod plan;
mod projection;
mod size;
mod spending;
mod withheld;

pub use self::client::ActiveModel;
pub(crate) use self::client::ModelClient;
pub(crate) use self::layers::Layer;
pub use self::lessons::Lessons;
pub(crate) use self::offer::{Deferral, Narrowing, Offer, OfferParts};
pub(crate) use self::plan::Plan;
pub(crate) use self::projection::{is_result, last_group, unseen};
pub(crate) use self::size::request_size;
pub(crate) use self::spending::{Limit, MIN_REPLY, Spending};
pub(crate) use self::withheld::withheld_layer;
