//! Black-box tests: the built binary, real files and real sockets. One test binary keeps linking short.

mod support;

mod events;
