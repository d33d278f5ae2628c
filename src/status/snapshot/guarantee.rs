//! How often a flow delivers each event, whatever kills and power cuts come between.

use serde::{Deserialize, Serialize};

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    AtLeastOnceUnlessKilled,
    AtLeastOnce,
    /// Exactly once if the next tier holds repeats back, which only that can tell.
    DependsOnPeer,
    ExactlyOnceFromChannel,
    ExactlyOnce,
}

impl Delivery {
    fn words(self) -> &'static str {
        match self {
            Self::AtLeastOnceUnlessKilled => "at least once unless killed",
            Self::AtLeastOnce => "at least once",
            Self::DependsOnPeer => "at least once, perhaps exactly once",
            Self::ExactlyOnceFromChannel => "exactly once from the channel on",
            Self::ExactlyOnce => "exactly once",
        }
    }
}

/// Of one channel with its sources and sinks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guarantee {
    pub delivery: Delivery,
    /// The component that keeps it from being stronger.
    pub limited_by: Option<String>,
    /// Follows that name in a sentence.
    pub cause: Option<String>,
}

impl Guarantee {
    pub const EXACTLY_ONCE: Self = Self { delivery: Delivery::ExactlyOnce, limited_by: None, cause: None };

    pub fn limited(delivery: Delivery, component: &str, cause: impl Into<String>) -> Self {
        Self { delivery, limited_by: Some(component.to_owned()), cause: Some(cause.into()) }
    }

    /// For a line that says much else, and what a kill would lose.
    pub fn short(&self) -> String {
        let words = match self.delivery {
            Delivery::ExactlyOnce => "exactly once",
            Delivery::ExactlyOnceFromChannel => "exactly once from here",
            _ => "at least once",
        };
        match &self.limited_by {
            Some(component) => format!("{words} ({component})"),
            None => words.to_owned(),
        }
    }

    pub fn sentence(&self) -> String {
        let words = self.delivery.words();
        match self.limited_by.as_ref().zip(self.cause.as_ref()) {
            Some((component, cause)) => format!("{words}: {component} {cause}"),
            None => words.to_owned(),
        }
    }
}
