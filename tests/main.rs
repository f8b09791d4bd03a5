//! Black-box tests: the built binary, real files and real sockets. One test binary keeps linking short.

mod support;

mod access;
mod admin;
mod arm_metrics;
mod backup;
mod bench;
mod commands;
mod controls;
mod crashes;
mod damage;
mod events;
mod families;
mod files;
mod gateway;
mod learning;
mod many_keys;
mod measures;
mod output;
mod postgres;
mod proxy;
mod releases;
mod settings;
mod usage;
mod window;

// These preload a library into the learner, or read its memory from /proc.
#[cfg(target_os = "linux")]
mod clients;
#[cfg(target_os = "linux")]
mod clock;
#[cfg(target_os = "linux")]
mod disk;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod steady;
