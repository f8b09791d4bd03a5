//! The `learner` command.

fn main() {}
