//! Each module tells one story about the built binary. They share one program, which links once.

mod calls;
mod events;
mod server;

mod accept;
mod bad_input;
mod cli;
mod crash;
mod first_start;
mod flipped_byte;
mod inbox;
mod queues;
mod recipients;
mod ride_hailing;
mod send_log;
mod stream;
mod tokens;
