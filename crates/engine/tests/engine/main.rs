//! The engine over a database in memory, with time paused.

mod arm_metrics;
mod bounds;
mod clock;
mod damage;
mod feed;
mod history;
mod idle_keys;
mod journal;
mod lookahead;
mod standby;
mod store_faults;
mod support;
mod usage;
