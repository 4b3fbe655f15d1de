//! The binary, driven as a user would, against real servers and a fixture that misbehaves.

mod browsers;
mod call;
mod cli;
mod config;
mod daemon;
mod discovery;
mod doctor;
mod editing;
mod events;
mod exec;
mod http;
mod launchd;
mod logs;
mod real_servers;
mod sandbox;
mod scopes;
mod secrets;
mod sessions;
mod sharing;
mod stdio;
mod supervision;
mod trust;
