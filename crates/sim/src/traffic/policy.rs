//! The interface between the simulation and a way of routing.

use std::time::Duration;

use pointsman_gateway::Served;
use pointsman_posterior::Weights;
use pointsman_protocol::Change;

use super::world::Provider;
use crate::Random;

/// How the routing is set up.
#[derive(Clone, Copy, Debug)]
pub struct Deployment {
    /// Each request goes to one of this many gateways, at random.
    pub gateways: usize,
    /// What the team cares about. Every method that takes weights is given them, and all are judged by them.
    pub weights: Weights,
    /// Whether the gateways name each arm's model. Providers of the same accuracy serve the same one.
    pub names_models: bool,
}

impl Default for Deployment {
    fn default() -> Self {
        Self { gateways: 1, weights: Weights::default(), names_models: false }
    }
}

/// What a gateway comes to know of one attempt.
#[derive(Clone, Copy, Debug)]
pub(super) enum News {
    Began,
    FirstToken,
    Served(Served),
    Failed,
    RateLimited(Option<Duration>),
    Abandoned,
    Rated(f64),
}

/// One attempt of one request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    /// Requests are numbered from 0, in the order of their decisions.
    pub request: usize,
    pub gateway: usize,
    pub arm: usize,
    /// From 1.
    pub attempt: u8,
}

pub(super) trait Policy {
    /// The arms in the order to try them. Only their list prices may be read from `providers`.
    fn rank(&mut self, gateway: usize, providers: &[Provider], now_s: f64, random: &mut Random)
    -> Vec<usize>;

    fn hear(&mut self, call: Call, news: News, now_s: f64);

    /// The changes that it has detected.
    fn into_changes(self: Box<Self>) -> Vec<Change> {
        Vec::new()
    }
}
