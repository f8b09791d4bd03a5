//! The registry's rules, with no database or network.

mod check;
mod families;
mod history;
mod rig;
mod stored_parts;
