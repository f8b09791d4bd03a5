//! Every path of the learner and the sidecar, listed once. Servers, their descriptions and clients all go by these.

/// An endpoint's HTTP method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// `GET`, or `HEAD` for the same without the body.
    Get,
    /// `POST`, with a JSON body.
    Post,
}

/// Who may call an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Anyone who can reach the server. This is for health checks and static files.
    NoToken,
    /// Holders of the API token or the admin token; anyone if no API token is set.
    Api,
    /// Holders of the admin token; anyone if no token is set at all.
    Admin,
}

/// One method on one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The only method that the path takes.
    pub method: Method,
    /// The absolute path, which may end in a `{parameter}`.
    pub path: &'static str,
    /// The token that it needs.
    pub access: Access,
    /// Its `operationId` in the OpenAPI description.
    pub operation: &'static str,
    /// What it does, in one line.
    pub summary: &'static str,
}

impl Endpoint {
    /// The path up to its parameter, if it has one.
    pub fn prefix(self) -> &'static str {
        self.path.split_once('{').map_or(self.path, |(prefix, _)| prefix)
    }

    fn matches(self, path: &str) -> bool {
        if self.path.ends_with('}') { path.starts_with(self.prefix()) } else { path == self.path }
    }
}

macro_rules! endpoints {
    ($(#[$about:meta])* $name:ident {
        $(#[doc = $summary:literal] $variant:ident = $method:ident $path:literal, $access:ident, $operation:literal;)*
    }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = $summary] $variant,)*
        }

        impl $name {
            /// Every call, the most frequent first.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The call that is served at `path`.
            pub fn at(path: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|call| call.endpoint().matches(path))
            }

            /// Its method, its path and who may make it.
            pub const fn endpoint(self) -> Endpoint {
                match self {
                    $(Self::$variant => Endpoint {
                        method: Method::$method,
                        path: $path,
                        access: Access::$access,
                        operation: $operation,
                        summary: $summary.trim_ascii(),
                    },)*
                }
            }
        }
    };
}

endpoints! {
    /// What can be asked of a learner.
    LearnerCall {
        /// Record one event, exactly once.
        SendEvent = Post "/policy/rewards", Api, "send_event";
        /// Record many events, each judged alone.
        SendBatch = Post "/policy/rewards/batch", Api, "send_batch";
        /// What has changed; held until something does, for a second at most.
        Feed = Get "/policy/feed", Api, "feed";
        /// Change the keys that a follower of the feed gets.
        Follow = Post "/policy/feed/keys", Api, "follow";
        /// The posteriors that gateways route by.
        Parameters = Get "/policy/parameters", Api, "parameters";
        /// Estimates and detected changes, for people.
        Report = Get "/policy/report", Api, "report";
        /// The totals, the busiest keys, and what needs attention.
        Overview = Get "/policy/overview", Api, "overview";
        /// What was served, and how it compares with the control group.
        Usage = Get "/policy/usage", Api, "usage";
        /// The state of the window, the budget and maintenance.
        History = Get "/policy/history", Api, "history";
        /// Every event of one decision.
        Decision = Get "/policy/decisions/{decision_id}", Api, "decision";
        /// Every control that is set.
        Controls = Get "/policy/controls", Api, "controls";
        /// Set or unset controls.
        Set = Post "/policy/admin/set", Admin, "set";
        /// Start an arm or a key afresh.
        Reset = Post "/policy/admin/reset", Admin, "reset";
        /// Remove an arm or a key.
        Delete = Post "/policy/admin/delete", Admin, "delete";
        /// Remove keys that have had no decision for a time.
        DeleteIdle = Post "/policy/admin/delete-idle", Admin, "delete_idle";
    }
}

endpoints! {
    /// What can be asked of a sidecar.
    SidecarCall {
        /// Rank the arms for one request.
        Decide = Post "/v1/decide", Api, "decide";
        /// Report the attempt that served the request.
        Completion = Post "/v1/completion", Api, "completion";
        /// Get a stream's envelope before it completes.
        Envelope = Post "/v1/envelope", Api, "envelope";
        /// Report an attempt that a provider failed.
        Failure = Post "/v1/failure", Api, "failure";
        /// Report that the caller gave up waiting.
        Abandon = Post "/v1/abandon", Api, "abandon";
        /// Rate an answer, or revise its rating.
        Feedback = Post "/v1/feedback", Api, "feedback";
    }
}

endpoints! {
    /// What can be asked of both a learner and a sidecar.
    CommonCall {
        /// Whether the process answers.
        Alive = Get "/healthz", NoToken, "alive";
        /// Whether it can do its work: a learner can commit, and a sidecar has parameters and can keep rewards.
        Ready = Get "/readyz", NoToken, "ready";
        /// Metrics, as Prometheus text.
        Metrics = Get "/metrics", Api, "metrics";
        /// This description.
        Description = Get "/openapi.json", Api, "description";
    }
}
